// The expected values are those of transformers 5.27 and PEFT 0.22 on the same files.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { jobSchema } from '../../federation/job.js';
import { parseArchitecture } from '../../models/language/architecture.js';
import { scoreWithRewardModel, toRewardSequence } from '../../models/language/reward-model.js';
import { encodeLanguageModelFiles } from '../../models/language/saving.js';
import { total } from '../../shared/math.js';
import { SeededRandom } from '../../shared/random/seeded.js';
import { serveInMemory } from '../support/federation.js';
import { copyFixtures, editJson, fixture, pretrained, saveRandomAdapter, withLoaded } from '../support/language.js';

const TOKENS = [5, 9, 33, 7, 21, 40, 11, 3];

async function logProbOf(folder) {
  const sequence = { prompt: TOKENS.slice(0, 1), answer: TOKENS.slice(1) };
  const [{ logProbs }] = await withLoaded('cpu', await pretrained(folder), (loaded) => loaded.score([sequence]));
  return total(logProbs);
}

const baseWith = (change) => editJson(copyFixtures('cases/base'), 'config.json', change);

const adapterWith = (change, name = 'lora') =>
  editJson(copyFixtures(`cases/${name}`), 'adapter_config.json', {
    base_model_name_or_path: fixture('cases/base'),
    ...change,
  });

const refusal = (text) => ({ code: 'input', message: expect.stringContaining(text) });

const readSavedJson = (model, file) =>
  JSON.parse(new TextDecoder().decode(encodeLanguageModelFiles(model, {}, {})[file]));

describe("a model's config", () => {
  test('rope_scaling overrules rope_parameters', async () => {
    expect(await logProbOf(baseWith({ rope_scaling: { rope_type: 'linear', factor: 4 } }))).toBeCloseTo(-37.07956, 3);
  });

  test('an output layer that differs from the embedding is used, though the config ties them', async () => {
    expect(await logProbOf(copyFixtures('cases/base', 'cases/tied-with-head'))).toBeCloseTo(-45.74002, 3);
  });

  test('a reward head from transformers does not read an end token that is also the padding', async () => {
    const model = await pretrained(copyFixtures('cases/base', 'cases/reward'));
    const sequence = toRewardSequence(model, TOKENS.slice(0, 4), TOKENS.slice(4));
    const [{ reward }] = await withLoaded('cpu', model, (loaded) => scoreWithRewardModel(loaded, [sequence]));
    expect(reward).toBeCloseTo(7.87376, 3);
  });

  test("Covey's own reward head reads the end token, and is saved so that transformers does too", async () => {
    const model = await pretrained(baseWith({ pad_token_id: 1 }), { reward: true, lora: false });
    expect(toRewardSequence(model, [5], [9]).answer).toEqual([9, 1, 1]);
    expect(readSavedJson(model, 'config.json').pad_token_id).toBeNull();
  });

  test('an end token of generation_config.json ends an answer, and is saved again', async () => {
    const folder = editJson(copyFixtures('cases/base'), 'generation_config.json', { eos_token_id: [276, 1] });
    const model = await pretrained(folder, { lora: false });
    const sampling = { count: 1, maxTokens: 5, temperature: 0, random: new SeededRandom(1) };
    const [[{ answer }]] = await withLoaded('cpu', model, (loaded) => loaded.sample([TOKENS], sampling));
    expect(answer).toEqual([276]);
    expect(readSavedJson(model, 'generation_config.json').eos_token_id).toEqual([1, 276]);
  });

  test.each([
    [{ logit_scale: 0.5 }, '"logit_scale", which Covey does not know'],
    [{ sliding_window: 4 }, '"sliding_window", which Covey does not know'],
    [{ rope_interleaved: true }, '"rope_interleaved", which Covey does not know'],
    [{ architectures: ['LlamaForTokenClassification'] }, 'LlamaForTokenClassification'],
    [{ partial_rotary_factor: 0.5 }, 'partial_rotary_factor'],
    [{ rope_parameters: { rope_type: 'proportional' } }, '"proportional" is not known'],
    [{ rope_parameters: { mrope_section: [1, 3] } }, 'mrope_section: unknown key'],
    [{ rope_parameters: { rope_type: 'longrope', short_factor: [1] } }, 'short_factor: it must be a list of 4'],
    [{ model_type: 'qwen3', layer_types: ['full_attention', 'linear_attention'] }, '"linear_attention" is not known'],
    [{ model_type: 'qwen3', layer_types: ['full_attention'] }, 'it has 1 layers, not 2'],
    [
      { model_type: 'gemma3_text', hidden_act: undefined, rope_parameters: null, final_logit_softcapping: 30 },
      'final_logit_softcapping',
    ],
  ])('%j is refused by name', async (change, message) => {
    await expect(pretrained(baseWith(change))).rejects.toMatchObject(refusal(message));
  });

  test('keys that change nothing are accepted', async () => {
    const harmless = { torch_dtype: 'float32', _name_or_path: 'a/b', rope_interleaved: false, top_k: 50, later: null };
    expect(await logProbOf(baseWith(harmless))).toBeCloseTo(-38.15296, 3);
  });

  test("Gemma 3's older keys mean the same as its newer ones", () => {
    const sizes = { vocab_size: 8, hidden_size: 8, intermediate_size: 8, num_attention_heads: 4, num_hidden_layers: 3 };
    const common = { model_type: 'gemma3_text', sliding_window: 5, ...sizes };
    const linear = { rope_type: 'linear', factor: 8 };
    const older = { sliding_window_pattern: 2, rope_theta: 900, rope_local_base_freq: 70, rope_scaling: linear };
    const newer = {
      layer_types: ['sliding_attention', 'full_attention', 'sliding_attention'],
      rope_parameters: { full_attention: { ...linear, rope_theta: 900 }, sliding_attention: { rope_theta: 70 } },
    };
    expect(parseArchitecture({ ...common, ...older }, 'older')).toEqual(
      parseArchitecture({ ...common, ...newer }, 'newer'),
    );
  });
});

describe('an adapter from PEFT', () => {
  test.each([
    ['a regular expression', { target_modules: '.*\\.(q|v)_proj' }, 'lora', -40.61891],
    ['a target that the model lacks', { target_modules: ['q_proj', 'v_proj', 'qkv_proj'] }, 'lora', -40.61891],
    [
      'all-linear less some',
      { target_modules: 'all-linear', exclude_modules: '.*(mlp.*|[ko]_proj)' },
      'lora',
      -40.61891,
    ],
    ['layers_to_transform', {}, 'first-layer', -36.0013],
  ])('with %s gives its log-probability', async (_, change, name, expected) => {
    expect(await logProbOf(adapterWith(change, name))).toBeCloseTo(expected, 3);
  });

  test.each([
    [{ init_lora_weights: 'pissa' }, '"pissa"'],
    [{ init_lora_weights: 'olora' }, '"olora"'],
    [{ alora_invocation_tokens: [21, 40] }, 'alora_invocation_tokens'],
    [{ use_dora: true }, 'use_dora'],
    [{ rank_pattern: { q_proj: 4 } }, 'rank_pattern'],
    [{ modules_to_save: ['lm_head'] }, 'modules_to_save'],
    [{ not_invented_yet: 3 }, 'not_invented_yet'],
    [{ target_modules: '(' }, 'is not a regular expression'],
    [{ target_modules: ['fc1'] }, 'match no projection'],
    [{ target_modules: ['q_proj'] }, 'has no place in the model'],
  ])('with %j is refused by name', async (change, message) => {
    await expect(pretrained(adapterWith(change))).rejects.toMatchObject(refusal(message));
  });

  test('keeps its dropout and its choice of layers when it is saved again', async () => {
    const model = await pretrained(adapterWith({ lora_dropout: 0.05 }, 'first-layer'));
    expect((await pretrained(await saveRandomAdapter(model))).lora).toEqual({
      rank: 2,
      alpha: 2,
      dropout: 0.05,
      targets: ['model.layers.0.self_attn.q_proj', 'model.layers.0.self_attn.v_proj'],
    });
  });

  test('all-linear in a job adapts every projection, and not the output layer', async () => {
    const { lora } = jobSchema.parse({ model: { name: 'a/b', lora: { targets: 'all-linear' } } }).model;
    const model = await pretrained(fixture('cases/base'), { lora });
    expect(Object.keys(model.tensors)).toHaveLength(2 * 7 * 2);
    const { target_modules: targets } = readSavedJson(model, 'adapter_config.json');
    expect(targets).toEqual(['q', 'k', 'v', 'o', 'gate', 'up', 'down'].map((name) => `${name}_proj`));
  });
});

describe('a chat template', () => {
  function withTemplate(template) {
    const folder = copyFixtures('cases/base');
    writeFileSync(join(folder, 'chat_template.jinja'), template);
    return folder;
  }
  const render = ({ tokenizer }) => tokenizer.formatChat([{ role: 'user', content: 'hi' }]);
  const DATED = "{{ pad_token }}|{{ messages[0].content }}|{{ strftime_now('%d %b %Y') }}";

  test('gets every special token, and the date that the job gives', async () => {
    const folder = editJson(withTemplate(DATED), 'tokenizer_config.json', { pad_token: '</s>' });
    expect(render(await pretrained(folder, { date: '2026-12-27' }))).toBe('</s>|hi|27 Dec 2026');
  });

  test('gets the tokens of special_tokens_map.json, and keeps its first line break', async () => {
    const folder = withTemplate("\n{{ unk_token }}|{{ strftime_now('%A %-d %B') }}");
    editJson(folder, 'special_tokens_map.json', { unk_token: { content: '<s>' } });
    expect(render(await pretrained(folder, { date: '2024-02-05' }))).toBe('\n<s>|Monday 5 February');
  });

  test("takes the run's first day for today, on every client and after a restart", async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: new Date(2026, 11, 27, 12), shouldAdvanceTime: true });
    onTestFinished(() => vi.useRealTimers());
    const model = { name: 'pretrained', from: withTemplate(DATED) };
    const records = [{ where: 'line 1', prompt: 'hi', answer: 'five' }];
    const data = { train: { kind: 'language', source: 'records', records, labels: [''] } };
    const runRounds = async (rounds, options) => {
      const server = await serveInMemory({ rounds, model, clients: { count: 1 } }, options);
      const [result] = await Promise.all([server.finished, server.client('a', { data }).done]);
      await server.close();
      return { weights: result.model, out: server.out, homes: server.homes };
    };
    const inOneDay = await runRounds(2);
    const { out, homes } = await runRounds(1);

    vi.setSystemTime(new Date(2027, 2, 4, 12));
    expect((await runRounds(2, { out, homes })).weights).toEqual(inOneDay.weights);
    expect((await runRounds(2)).weights).not.toEqual(inOneDay.weights);
  });
});
