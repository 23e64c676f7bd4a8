// Writes the synthetic data of the examples. Run it after a build.
import { mkdir, writeFile } from 'node:fs/promises';
import { encode } from 'fast-png';
import { SeededRandom } from '../dist/shared/random/seeded.js';

const SIDE = 32;
const IMAGES = 60;
const HOURS = 21 * 24;
const random = new SeededRandom(1, 'examples');
const between = (low, high) => low + (high - low) * random.uniform();

/** Discs, which the mask marks, among squares that are just as bright. So no threshold on brightness finds them. */
function drawScene() {
  const shapes = [false, false, true, true].map((isDisc) => ({
    isDisc,
    x: between(4, SIDE - 4),
    y: between(4, SIDE - 4),
    radius: isDisc ? between(4, 6) : between(2, 3),
    brightness: between(150, 220),
  }));
  const image = new Uint8ClampedArray(SIDE * SIDE);
  const mask = new Uint8Array(SIDE * SIDE);
  const background = between(30, 90);
  for (const pixel of image.keys()) {
    const top = shapes.findLast(({ isDisc, x, y, radius }) => {
      const offsets = [Math.abs((pixel % SIDE) - x), Math.abs(Math.floor(pixel / SIDE) - y)];
      return (isDisc ? Math.hypot(...offsets) : Math.max(...offsets)) < radius;
    });
    image[pixel] = (top?.brightness ?? background) + 20 * random.normal();
    mask[pixel] = top?.isDisc ? 255 : 0;
  }
  return { images: image, masks: mask };
}

for (let number = 1; number <= IMAGES; number++) {
  for (const [folder, data] of Object.entries(drawScene())) {
    await mkdir(`examples/discs/${folder}`, { recursive: true });
    const name = String(number).padStart(2, '0');
    await writeFile(`examples/discs/${folder}/${name}.png`, encode({ width: SIDE, height: SIDE, data, channels: 1 }));
  }
}

// A building's load follows the time of day, with a morning and an evening peak, and rises with the cold.
const lines = ['building,time,temperature,load'];
for (const building of ['north', 'east', 'south', 'west']) {
  const base = between(40, 70);
  let weather = 0;
  for (let hour = 0; hour < HOURS; hour++) {
    const angle = (2 * Math.PI * hour) / 24;
    weather = 0.97 * weather + 0.6 * random.normal();
    const temperature = 8 - 4 * Math.cos(angle - 1) + weather;
    const load = base - 10 * Math.cos(angle) - 8 * Math.cos(2 * angle + 2) - temperature + 2 * random.normal();
    const time = new Date(Date.UTC(2024, 2, 4, hour)).toISOString().slice(0, 16);
    lines.push([building, time, temperature.toFixed(1), load.toFixed(1)].join());
  }
}
await writeFile('examples/load.csv', `${lines.join('\n')}\n`);

// A patient is admitted up to three times. The risk of sepsis rises with age and lactate, and in intensive care.
const admissions = ['hospital,patient,age,lactate,ward,sepsis'];
const draws = new SeededRandom(1, 'admissions');
const drawOneOf = (values) => values[draws.below(values.length)];
for (let patient = 1; patient <= 1500; patient++) {
  const [hospital, meanAge] = drawOneOf(Object.entries({ east: 54, north: 64, south: 58, west: 60 }));
  const age = Math.round(Math.min(98, Math.max(18, meanAge + 17 * draws.normal())));
  for (let left = drawOneOf([1, 1, 1, 2, 3]); left > 0; left--) {
    const ward = drawOneOf(['medical', 'medical', 'surgical', 'intensive']);
    const lactate = Math.exp(0.8 + 0.55 * draws.normal());
    const logOdds = -1 + 1.3 * (lactate - 2.5) + 0.04 * (age - 58) + (ward === 'intensive' ? 1.8 : 0);
    const sepsis = draws.uniform() < 1 / (1 + Math.exp(-logOdds)) ? 'yes' : 'no';
    admissions.push([hospital, patient, age, lactate.toFixed(1), ward, sepsis].join());
  }
}
await writeFile('examples/admissions.csv', `${admissions.join('\n')}\n`);

// Patients of four hospitals, whose baseline hazards differ. Follow-up is in whole months, so many times are tied.
const patientRandom = new SeededRandom(1, 'patients');
const patients = ['hospital,age,smoker,stage,albumin,visits,relapsed,months,died'];
for (const [hospital, count, baseline] of [
  ['north', 200, 0.01],
  ['east', 160, 0.02],
  ['south', 140, 0.015],
  ['west', 100, 0.03],
]) {
  for (let patient = 0; patient < count; patient++) {
    const age = Math.round(62 + 11 * patientRandom.normal());
    const smoker = Number(patientRandom.uniform() < 0.3);
    const stage = Math.floor(3 * patientRandom.uniform());
    const albumin = 4.2 - 0.2 * stage - 0.01 * (age - 62) + 0.4 * patientRandom.normal();
    const severity = 0.03 * (age - 62) + 0.5 * smoker + 0.6 * (stage - 1) - 0.7 * (albumin - 4);
    const drawWait = (rate) => -Math.log(1 - patientRandom.uniform()) / rate;
    const visitRate = 2 * Math.exp(severity / 2);
    let visits = 0;
    for (let elapsed = drawWait(visitRate); elapsed < 1; elapsed += drawWait(visitRate)) visits++;
    const relapsed = Number(patientRandom.uniform() < 1 / (1 + Math.exp(0.6 - 1.5 * severity)));
    const death = drawWait(baseline * Math.exp(severity));
    const lastSeen = 12 + 48 * patientRandom.uniform();
    const features = [age, smoker, ['I', 'II', 'III'][stage], albumin.toFixed(1)];
    const followUp = [Math.ceil(Math.min(death, lastSeen)), Number(death < lastSeen)];
    patients.push([hospital, ...features, visits, relapsed, ...followUp].join());
  }
}
await writeFile('examples/patients.csv', `${patients.join('\n')}\n`);
