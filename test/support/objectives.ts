import { readFileSync } from 'node:fs';
import { ExampleCollector } from '../../datasets/example-collector.js';
import { createReadOptions } from '../../datasets/read-options.js';
import { holdOut } from '../../datasets/rows.js';
import { range } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';

export const OBJECTIVES_ORACLE = JSON.parse(
  readFileSync(new URL('../fixtures/objectives.json', import.meta.url), 'utf8'),
);

/** Points, each tagged with the half-planes that it lies in. */
export function taggedPoints(count, seed) {
  const random = new SeededRandom('tags', seed);
  return range(count).map(() => {
    const [x, y] = [random.normal(), random.normal()];
    return { x, y, label: [x > 0 && 'east', y > 0 && 'north', x + y < 0 && 'low'].filter(Boolean) };
  });
}

/** Noisy images of 6 x 7 pixels, each with a bright square that its mask marks. */
export function maskedSquares(count, seed) {
  const random = new SeededRandom('squares', seed);
  return range(count).map(() => {
    const [top, left] = [random.below(4), random.below(5)];
    const isInside = (line, column) => line >= top && line < top + 3 && column >= left && column < left + 3;
    const mask = range(42).map((pixel) => Number(isInside(Math.floor(pixel / 7), pixel % 7)));
    return { features: mask.map((value) => 0.3 + 0.4 * value + 0.05 * random.normal()), mask };
  });
}

/** A noisy wave with a period of 8 steps. */
export function wave(count, seed) {
  const random = new SeededRandom('wave', seed);
  return range(count).map((step) => ({ step, level: 10 * Math.sin((Math.PI * step) / 4) + 0.3 * random.normal() }));
}

const train = { epochs: 2, batchSize: 8, optimizer: { name: 'adam', lr: 0.03 } };

/** For each objective: a small job, a client's examples, and what an app must say about them. */
export const OBJECTIVE_CASES = {
  multilabel: {
    job: { rounds: 3, model: 'linear', data: { task: 'multilabel' }, train: { ...train, optimizer: { lr: 0.5 } } },
    createExamples: (seed) => taggedPoints(60, seed),
  },
  segmentation: {
    job: { rounds: 3, model: { name: 'unet', channels: [4, 4] }, data: { task: 'segmentation' }, train },
    createExamples: (seed) => maskedSquares(40, seed),
    layout: { shape: [1, 6, 7] },
  },
  forecast: {
    job: {
      rounds: 3,
      model: { name: 'mlp', hidden: [8] },
      data: { window: { time: 'step', length: 4, horizon: 2 } },
      train,
    },
    createExamples: (seed) => wave(80, seed),
  },
  trend: {
    job: {
      rounds: 3,
      model: 'linear',
      data: { label: 'trend', window: { time: 'step', length: 2, horizon: 0 } },
      train: { ...train, optimizer: { lr: 0.5 } },
    },
    createExamples: (seed) =>
      wave(80, seed).map((row) => ({ ...row, trend: (row.step + 1) % 8 < 4 ? 'rising' : 'falling' })),
  },
};

/** Joins a server as a site that has a case's examples. */
export function joinAsSite(server, name, seed) {
  const { job, createExamples, layout = {} } = OBJECTIVE_CASES[name];
  const collector = new ExampleCollector('the examples', createReadOptions(job.data), layout);
  for (const [row, example] of createExamples(seed).entries()) collector.add(example, row + 1);
  return server.client(`site-${seed}`, { data: holdOut({ train: collector.rows }, 0.2, new SeededRandom(seed)) });
}
