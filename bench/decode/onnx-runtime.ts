import type { Tensor } from 'onnxruntime-web';
import { openOnnxRuntime } from '../../kernels/node/backends.js';
import type { LanguageModel } from '../../models/language/model.js';
import { selectTopTokens } from '../../models/language/token-choice.js';
import { withTempFolder } from '../framework-runs.js';
import { listCacheNames, writeOnnxLlama } from './onnx-llama.js';

/** Decodes greedily on ONNX Runtime's WebGPU provider, with the cache kept on the device. Returns the baseline's name. */
export function decodeWithOnnxRuntime(
  model: LanguageModel,
  prompt: readonly number[],
  count: number,
  onToken: (token: number) => void,
): Promise<string> {
  const { layers, keyValueHeads, headWidth, vocabulary } = model.decoder.architecture;
  const names = listCacheNames(layers);
  return withTempFolder(async (folder) => {
    const { ort } = await openOnnxRuntime();
    const session = await ort.InferenceSession.create(await writeOnnxLlama(model, prompt.length + count, folder), {
      executionProviders: ['webgpu'],
      preferredOutputLocation: Object.fromEntries(names.map((name) => [`present.${name}`, 'gpu-buffer'] as const)),
    });
    try {
      let cache: Tensor[] = names.map(() => new ort.Tensor('float32', [], [1, keyValueHeads, 0, headWidth]));
      let tokens = prompt;
      for (let length = prompt.length; length < prompt.length + count; length++) {
        const results = await session.run({
          tokens: new ort.Tensor('int32', tokens, [1, tokens.length]),
          lastPosition: new ort.Tensor('int32', [length - 1], [1]),
          length: new ort.Tensor('int32', [length], []),
          ...Object.fromEntries(names.map((name, i) => [`past.${name}`, cache[i]])),
        });
        for (const tensor of cache) tensor.dispose();
        cache = names.map((name) => results[`present.${name}`]);
        tokens = selectTopTokens((results.logits.data as Float32Array).subarray(-vocabulary)).tokens;
        onToken(tokens[0]);
      }
      for (const tensor of cache) tensor.dispose();
      return `ONNX Runtime ${ort.env.versions.node} on WebGPU`;
    } finally {
      await session.release();
    }
  });
}
