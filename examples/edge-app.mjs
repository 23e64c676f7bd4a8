// An app that learns from a sensor's readings as they arrive, together with others like it.
//   covey server examples/edge.yaml --out run
//   node examples/edge-app.mjs 127.0.0.1:7433 pump-1     # and again, as pump-2
import { setTimeout as delay } from 'node:timers/promises';
import { createClient } from 'covey-fl/client';

const [invitation, name] = process.argv.slice(2);
const STATES = { idle: [20, 0.1], running: [55, 0.6], worn: [70, 2] };

/** A stand-in for a real sensor. */
async function* readings() {
  for (;;) {
    const [state, [celsius, vibration]] = Object.entries(STATES)[Math.floor(3 * Math.random())];
    yield { celsius: celsius + 10 * Math.random(), vibration: vibration + 0.5 * Math.random(), state };
    await delay(10);
  }
}

const client = createClient({ state: `state/${name}`, data: readings(), labels: Object.keys(STATES) });
client.on('accepted', ({ round, task }) => task === 'train' && console.log(`trained in round ${round}`));
await client.join(invitation, { name });

const [{ label, probability }] = await client.predict([{ celsius: 76, vibration: 2.2 }]);
console.log(`At 76 degrees and shaking, the machine is ${label} (${Math.round(100 * probability)}%).`);
await client.close();
