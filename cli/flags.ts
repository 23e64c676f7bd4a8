import { InvalidArgumentError, Option } from 'commander';
import { type BackendChoice, backendChoices } from '../kernels/backend.js';
import { checkThreads, parseMemory } from '../kernels/engine-settings.js';
import { getErrorMessage } from '../shared/errors.js';

export interface CommonFlags {
  backend: BackendChoice;
  threads?: number;
  /** In bytes. */
  memory?: number;
  plugin?: string[];
  json?: boolean;
}

export interface JobFlags extends CommonFlags {
  set?: string[];
  out?: string;
  maxSpoolMib?: number;
}

export interface AdminFlags {
  server?: string;
}

export const repeatableFlag = (flags: string, description: string) =>
  new Option(flags, `${description} (repeatable)`).argParser((value, previous: string[] = []) => [...previous, value]);

/** Has commander report a bad value, with the name of its flag. */
function asFlagValue<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw new InvalidArgumentError(getErrorMessage(error));
  }
}

export const backendFlag = () =>
  new Option('--backend <name>', 'where to compute').choices(backendChoices).default('auto');
export const threadsFlag = () =>
  new Option(
    '--threads <n>',
    'CPU threads of each process that computes (default: 1, and for a large model a share of the cores)',
  ).argParser((text) => asFlagValue(() => checkThreads(parsePositiveInteger(text))));
export const memoryFlag = () =>
  new Option(
    '--memory <size>',
    "the memory budget of each process that computes, such as 4GB (default: a share of the machine's)",
  ).argParser((text) => asFlagValue(() => parseMemory(text)));
export const jsonFlag = () => new Option('--json', 'print JSON Lines, and nothing else, on standard output');
export const setFlag = () => repeatableFlag('--set <key=value>', 'override a key of the job, such as train.epochs=2');
export const pluginFlag = () =>
  repeatableFlag(
    '--plugin <file>',
    'load a module that exports a method, model, loss, verifier or data source of your own',
  );

export const serverFlag = () =>
  new Option('--server <path>', "the server's folder or its admin.json (default: the one in the working directory)");
export const spoolFlag = () =>
  new Option('--max-spool-mib <n>', "the most disk that a round's payloads may take (default: 65536)").argParser(
    parsePositiveInteger,
  );

export const spoolBytes = ({ maxSpoolMib }: JobFlags) => maxSpoolMib && maxSpoolMib * 2 ** 20;

/** The protocol sends counts as unsigned 32-bit integers. */
const MAX_COUNT = 2 ** 32 - 1;
const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

export function parseDurationSeconds(text: string): number {
  const [, count, unit] = /^([1-9]\d*)([smhd])$/.exec(text) ?? [];
  if (!unit) throw new InvalidArgumentError('Write a whole number and s, m, h or d, such as 12h.');
  return Math.min(MAX_COUNT, Number(count) * UNIT_SECONDS[unit]);
}

export function parsePositiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  if (Number(text) > MAX_COUNT) throw new InvalidArgumentError(`It must be at most ${MAX_COUNT}.`);
  return Number(text);
}

export function parseNonNegative(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError('It must be a number, 0 or more.');
  return Number(text);
}

export function parseProbability(text: string): number {
  if (!/^(0|0?\.\d+|1(\.0*)?)$/.test(text)) throw new InvalidArgumentError('It must be a number from 0 to 1.');
  return Number(text);
}

export const llmFlag = () =>
  new Option(
    '--llm <model>',
    "a language model of your own: a Hugging Face name, a folder, or '{ url: URL, model: NAME }'",
  );
