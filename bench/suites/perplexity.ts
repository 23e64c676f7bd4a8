import { mkdtempSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { Engine } from '../../kernels/engine.js';
import { openCpuBackend } from '../../kernels/node/backends.js';
import { getWeightsAsset } from '../../models/language/checkpoint.js';
import { LoadedModel } from '../../models/language/loaded-model.js';
import { buildLanguageModel, type LanguageModel } from '../../models/language/model.js';
import { importCheckpoint } from '../../models/language/node/import.js';
import { CoveyError } from '../../shared/errors.js';
import { formatBytes } from '../../shared/format.js';
import { range, total } from '../../shared/math.js';
import { readInput } from '../../shared/node/files.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { ensureGguf, LLAMA_CPP_BUILD, runLlamaCpp } from '../llama-cpp.js';
import type { Measurement } from '../report.js';

const MODEL = 'HuggingFaceTB/SmolLM2-360M-Instruct';
const DEFAULT_TEXT = join('data', 'tinyshakespeare', 'input.txt.gz');
const CHUNKS = 4;
const CHUNK_TOKENS = 512;
/** More than enough for those tokens. */
const TEXT_CHARACTERS = 8 * CHUNKS * CHUNK_TOKENS;

const SIZES = [
  { row: '16 bits', quantize: undefined, ggufType: 'F16' },
  { row: '8 bits', quantize: 'int8', ggufType: 'Q8_0' },
  { row: '4 bits', quantize: 'int4', ggufType: 'Q4_0' },
] as const;

async function readText(): Promise<string> {
  const path = process.env.PERPLEXITY_TEXT ?? DEFAULT_TEXT;
  const bytes = await readInput(path);
  return new TextDecoder().decode(path.endsWith('.gz') ? gunzipSync(bytes) : bytes).slice(0, TEXT_CHARACTERS);
}

/** By llama.cpp's rule: each chunk is read afresh, and the predictions that are made in its second half are scored. */
async function measureWithCovey(model: LanguageModel, tokens: readonly number[]): Promise<number> {
  const sequences = range(CHUNKS).map((index) => {
    const chunk = tokens.slice(index * CHUNK_TOKENS, (index + 1) * CHUNK_TOKENS);
    return { prompt: chunk.slice(0, CHUNK_TOKENS / 2 + 1), answer: chunk.slice(CHUNK_TOKENS / 2 + 1) };
  });
  // A new adapter changes no output.
  const adapter = await model.start(new SeededRandom(1));
  const engine = new Engine(await openCpuBackend());
  try {
    const scores = await engine.scope(async (compute) =>
      (await LoadedModel.load(compute, model, adapter)).score(sequences),
    );
    const logProbs = scores.flatMap((score) => score.logProbs);
    return Math.exp(-total(logProbs) / logProbs.length);
  } finally {
    await engine.close();
  }
}

function measureWithLlamaCpp(gguf: string, textPath: string, tokens: readonly number[]): number {
  const input = ['--model', gguf, '--file', textPath, '--no-escape'];
  const theirTokens: number[] = JSON.parse(runLlamaCpp('llama-tokenize', [...input, '--ids', '--log-disable']).stdout);
  if (String(theirTokens.slice(0, tokens.length)) !== String(tokens))
    throw new CoveyError('failed', 'The two sides split the text into different tokens.');
  const sizes = ['--ctx-size', CHUNK_TOKENS, '--chunks', CHUNKS, '--threads', 1].map(String);
  const { stdout, stderr } = runLlamaCpp('llama-perplexity', [...input, ...sizes, '--no-warmup']);
  const perplexity = /Final estimate: PPL = ([\d.]+)/.exec(stdout + stderr)?.[1];
  if (!perplexity) throw new CoveyError('failed', `llama-perplexity gave no estimate: ${stderr.slice(-2000)}`);
  return Number(perplexity);
}

/** What quantisation costs in perplexity, beside llama.cpp's formats of the same width. */
export default async function* benchPerplexity(): AsyncGenerator<Measurement> {
  const text = await readText();
  const folder = mkdtempSync(join(tmpdir(), 'covey-bench-'));
  const textPath = join(folder, 'text.txt');
  writeFileSync(textPath, text);
  try {
    for (const { row, quantize, ggufType } of SIZES) {
      const options = { name: 'pretrained', chat: false, quantize } as const;
      const checkpoint = await importCheckpoint(options, MODEL);
      const model = buildLanguageModel(options, checkpoint);
      const tokens = model.tokenizer.encode(text).slice(0, CHUNKS * CHUNK_TOKENS);
      if (tokens.length < CHUNKS * CHUNK_TOKENS)
        throw new CoveyError('failed', `The text has ${tokens.length} tokens, and needs ${CHUNKS * CHUNK_TOKENS}.`);
      const gguf = await ensureGguf(MODEL, ggufType);
      const theirs = measureWithLlamaCpp(gguf, textPath, tokens);
      const ours = await measureWithCovey(model, tokens);
      const ourSize = formatBytes(getWeightsAsset(checkpoint.manifest).size);
      yield {
        row,
        ours,
        theirs,
        unit: 'perplexity',
        setup: 'the CPU',
        baselineName: `llama.cpp b${LLAMA_CPP_BUILD} ${ggufType}`,
        note: `${ours.toFixed(3)} from ${ourSize}, against ${theirs.toFixed(3)} from ${formatBytes(statSync(gguf).size)}`,
      };
    }
  } finally {
    rmSync(folder, { recursive: true });
  }
}
