// A page that trains beside examples/edge-app.mjs.
//   covey server examples/edge.yaml --out run --allow-origin http://localhost:5173
//   covey invite --browser
//   cd examples/vite && npm install && npx vite
import { createClient } from 'covey-fl/client';

const STATES = { idle: [20, 0.1], running: [55, 0.6], worn: [70, 2] };
const log = (line) => document.querySelector('#log').append(`${line}\n`);

/** A stand-in for the app's own data. */
const data = Array.from({ length: 300 }, (_, i) => {
  const [state, [celsius, vibration]] = Object.entries(STATES)[i % 3];
  return { celsius: celsius + 10 * Math.random(), vibration: vibration + 0.5 * Math.random(), state };
});

const client = createClient({ state: 'machines', data });
client.on('engine', ({ device }) => log(`Computing with ${device}`));
client.on('accepted', ({ round, task }) => log(`round ${round}: ${task}`));
client.on('disconnected', ({ reason }) => log(reason));

document.querySelector('#join').addEventListener('submit', (event) => {
  event.preventDefault();
  client.join(event.target.invitation.value, { eligible: () => !document.hidden }).then(() => log('Finished.'), log);
});

// This works with no server, and after a reload.
document.querySelector('#predict').addEventListener('click', () => {
  client.predict([{ celsius: 76, vibration: 2.2 }]).then(([{ label }]) => log(`The machine is ${label}.`), log);
});
