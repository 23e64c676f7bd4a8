import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** A stand-in for a language model, which gives these replies in turn, or throws them. */
export function scripted(...replies) {
  const asked = [];
  return {
    asked,
    async reply(messages) {
      const next = replies[asked.push(messages) - 1];
      if (typeof next !== 'string') throw next;
      return next;
    },
  };
}

/** A chat endpoint on loopback. `answer` gives the reply's text, or else deals with the response itself. */
export async function endpoint(answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const seen = { url: request.url, headers: request.headers, body: await json(request) };
    const content = answer(seen.body, response, requests.push(seen));
    if (typeof content === 'string')
      response.end(JSON.stringify({ choices: [{ message: { role: 'assistant', content } }] }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => void server.close().closeAllConnections();
  onTestFinished(close);
  return { requests, close, url: `http://127.0.0.1:${server.address().port}/v1`, model: 'mock' };
}

export const rationale = (route) =>
  `TASK: lookup, a fact\n**EVIDENCE**: Local\n3. FITS: yes\nRETRIEVAL: finds\nCOPES: well\nWORTH: no\nDECISION: ${route}`;
