import * as member from '../../federation/secure/secagg-client.js';
import * as collector from '../../federation/secure/secagg-server.js';
import { loadSodium } from '../../shared/sodium.js';
import { decodeTree, encodeTree } from '../../shared/tensor/tree-codec.js';

export const sodium = await loadSodium();
export const STAGES = ['keys', 'shares', 'masked', 'unmask'];

const stored = (state) => decodeTree(encodeTree(state));

/**
 * Both halves of a secure sum of `vectors`, with no network. `drops` names the stage at which a client falls silent,
 * and `until` the one before which the server stops. Every state passes through the bytes that it is stored as.
 */
export async function secureSum(vectors, { shape, threats, drops = {}, until = 'done', meddle = (answer) => answer }) {
  const states = new Map();
  const said = [];
  const contextOf = (id) => ({ sodium, id, threats, shape, readHeldVector: async () => vectors[id].slice() });
  const tell = async (id, message) => {
    states.set(id, stored(await member.advanceClient(contextOf(id), states.get(id), message)));
    return member.buildAnswer(contextOf(id), states.get(id));
  };
  async function dispatchStage({ stage, members, quorum, buildRequest, addAnswer, suffices }) {
    const answering = members.filter((id) => drops[id] !== stage);
    for (const id of answering) {
      const message = { stage, ...buildRequest(id) };
      const answer = meddle(await tell(id, message), id);
      said.push({ id, message, answer });
      addAnswer(answer, id);
    }
    if (answering.length < quorum || suffices?.(new Set(answering)) === false) throw new Error(`too few at ${stage}`);
    return answering;
  }
  let state = { stage: 'keys', held: Object.fromEntries(Object.keys(vectors).map((id) => [id, 'held'])) };
  const transcript = { states, said, tell };
  try {
    while (state.stage !== until) {
      state = await collector.advanceServer({ sodium, threats, shape, quorum: 1, dispatchStage }, state);
      if (state.stage === 'unmask') state = stored(state);
    }
    return { ...transcript, ...state };
  } catch (error) {
    return { ...transcript, failure: error.message };
  }
}
