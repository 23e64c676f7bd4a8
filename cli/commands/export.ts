import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { NodeDomainAdapter, OnnxExport } from '../../domains/node/adapter.js';
import { loadSavedModelAdapter } from '../../domains/node/index.js';
import { loadPlugins } from '../../jobs/node/plugins.js';
import { createMethodFinder } from '../../jobs/plugin-registry.js';
import type { MethodFinder } from '../../models/classifiers/predictor.js';
import { checkRunHasModel } from '../../server/storage/run-files.js';
import type { TransferEvent } from '../../shared/assets.js';
import { inputError } from '../../shared/errors.js';
import { formatBytes, formatNameList } from '../../shared/format.js';
import { describeFileError, readInput, writeAtomically } from '../../shared/node/files.js';
import type { Output } from '../output.js';
import { showTransfer } from '../progress.js';

interface ExportOptions {
  readonly out?: string;
  readonly findMethod: MethodFinder;
}

/** The IR version and the producer's name, with which every export starts. */
const SIGNATURE_BYTES = 9;

function describeInputs({ kind, shape, columns, maxTokens }: OnnxExport['inputs']): string {
  if (maxTokens)
    return `"input_ids" and "attention_mask" from the checkpoint's tokenizer, of shape [batch, time], with a time of at most ${maxTokens}`;
  if (kind !== 'table')
    return `"input", of shape [batch, ${shape.join(', ')}]${kind === 'image' ? ', with pixels in 0..1' : ''}`;
  const eachStep = shape.length > 1 ? `, at each of a window's ${shape[0]} steps` : '';
  const names = formatNameList(columns.map(({ name }) => name)) + eachStep;
  if (columns.every(({ type }) => type === 'number')) return `"input", a row of unscaled values for ${names}`;
  const hasDates = columns.some(({ type }) => type === 'date');
  return `a list of values for each of ${names}${hasDates ? ', with dates as days since 1970' : ''}`;
}

async function exportMerged(
  output: Output,
  adapter: NodeDomainAdapter,
  model: string,
  { out, findMethod }: ExportOptions,
): Promise<void> {
  if (!adapter.exportMerged)
    throw inputError(
      `--merge is for a language model with a LoRA adapter, or a pretrained encoder, which ${model} is not.`,
    );
  const onTransfer = (event: TransferEvent) => showTransfer(output, event);
  const {
    path,
    bytes,
    quantize,
    library,
    notes = [],
  } = await adapter.exportMerged(model, { out, onTransfer, findMethod });
  output.record({ event: 'exported', path, bytes });
  output.print(
    `Wrote ${path} (${formatBytes(bytes)} of float32 weights), which ${library ?? 'transformers'} loads${library ? '' : ' without PEFT'}.`,
  );
  for (const note of notes) output.print(note);
  if (quantize) output.print(`Its base weights are the ${quantize} ones that the adapter was trained over, expanded.`);
}

async function exportOnnx(
  output: Output,
  adapter: NodeDomainAdapter,
  model: string,
  { out, findMethod }: ExportOptions,
): Promise<void> {
  const { bytes, sourcePath, inputs, outputNames } = await adapter.exportOnnx(model, findMethod);
  const path = out ?? join(dirname(sourcePath), 'model.onnx');
  const readSignature = (file: Uint8Array) => String(Array.from(file.subarray(0, SIGNATURE_BYTES)));
  if (existsSync(path) && readSignature(await readInput(path)) !== readSignature(bytes))
    throw inputError(`${path} exists, and is not an earlier export. Choose another --out.`);
  await writeAtomically(path, bytes).catch((error) => {
    throw inputError(`Cannot write ${path}: ${describeFileError(error)}.`);
  });

  output.record({ event: 'exported', path, bytes: bytes.length });
  output.print(`Wrote ${path} (${formatBytes(bytes.length)}).`);
  output.print(`In: ${describeInputs(inputs)}.`);
  output.print(`Out: ${outputNames.map((name) => `"${name}"`).join(' and ')}.`);
}

export async function run(
  output: Output,
  model: string,
  flags: { out?: string; merge?: boolean; plugin?: string[] },
): Promise<void> {
  checkRunHasModel(model);
  const options = { out: flags.out, findMethod: createMethodFinder(await loadPlugins(flags.plugin)) };
  await (flags.merge ? exportMerged : exportOnnx)(output, await loadSavedModelAdapter(model), model, options);
}
