// These tests reach Covey only through its command and public entries, so that they hold whatever moves inside it.
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';
import { covey } from '../support/cli.js';
import { scratch } from '../support/files.js';

const FIXTURES = fileURLToPath(new URL('../fixtures/release-0.1.0', import.meta.url));

/** The last bits of a float depend on the machine. */
const TOLERANCE = 1e-4;

/** Returns a scratch folder that holds a copy of the fixture. */
export function copyFixture(name: string): string {
  const folder = scratch();
  cpSync(join(FIXTURES, name), folder, { recursive: true });
  return folder;
}

export const readJson = (...path: string[]) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** Runs a command that must succeed, and returns its JSON records. */
export async function runCommand(cwd: string, ...args: string[]) {
  const { status, stderr, events } = await covey([...args, '--json'], { cwd });
  expect(status, stderr).toBe(0);
  return events;
}

export function expectNear(actual: number, expected: number, label: string): void {
  const allowed = TOLERANCE * Math.max(1, Math.abs(expected));
  expect(Math.abs(actual - expected), `${label} is ${actual}, and was ${expected}`).toBeLessThanOrEqual(allowed);
}

/** Reads a safetensors file of float32 tensors, independently of Covey's own reader. */
function readWeights(path: string): Record<string, number[]> {
  const bytes = readFileSync(path);
  const dataStart = 8 + Number(bytes.readBigUInt64LE(0));
  const header = JSON.parse(bytes.toString('utf8', 8, dataStart));
  const weights: Record<string, number[]> = {};
  for (const name of Object.keys(header)) {
    if (name === '__metadata__') continue;
    expect(header[name].dtype, name).toBe('F32');
    const [begin, end] = header[name].data_offsets;
    weights[name] = Array.from({ length: (end - begin) / 4 }, (_, i) => bytes.readFloatLE(dataStart + begin + 4 * i));
  }
  return weights;
}

/** Compares `modelFile`, in a fixture's copy, with the weights that the release ended with. */
export function expectReleaseWeights(folder: string, modelFile: string): void {
  const actual = readWeights(join(folder, modelFile));
  const expected = readWeights(join(folder, 'expected.safetensors'));
  expect(Object.keys(actual).sort()).toEqual(Object.keys(expected).sort());
  for (const [name, values] of Object.entries(expected)) {
    expect(actual[name], name).toHaveLength(values.length);
    for (const [i, value] of values.entries()) expectNear(actual[name][i], value, `${name}[${i}]`);
  }
}
