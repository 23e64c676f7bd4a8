import { InvalidArgumentError, Option } from 'commander';
import { type BackendChoice, backendChoices } from '../kernels/backend.js';

export interface CommonFlags {
  backend: BackendChoice;
  plugin?: string[];
  json?: boolean;
}

export interface JobFlags extends CommonFlags {
  set?: string[];
  out?: string;
}

const repeatable = (flags: string, description: string) =>
  new Option(flags, `${description} (repeatable)`).argParser((value, earlier: string[] = []) => [...earlier, value]);

export const backendFlag = () =>
  new Option('--backend <name>', 'where to compute').choices(backendChoices).default('auto');
export const jsonFlag = () => new Option('--json', 'print JSON Lines, and nothing else, on standard output');
export const setFlag = () => repeatable('--set <key=value>', 'override a key of the job, such as train.epochs=2');
export const pluginFlag = () =>
  repeatable('--plugin <file>', 'load a module that exports a method or verifier of your own');

export function positiveInteger(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError('It must be a whole number above 0.');
  return Number(text);
}

export function nonNegative(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)$/.test(text)) throw new InvalidArgumentError('It must be a number, 0 or more.');
  return Number(text);
}
