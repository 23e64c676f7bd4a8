import type { ExtensionDefinition, MethodDefinition } from '../federation/contract.js';

// Each is loaded when a job needs it, so an app carries only what it runs.

async function loadRankingPreset(name: keyof typeof import('./ranking/presets.js')) {
  return { default: (await import('./ranking/presets.js'))[name] };
}

export const BUILT_IN_METHODS: Readonly<Record<string, () => Promise<{ default: MethodDefinition }>>> = {
  fedavg: () => import('./averaging/fedavg.js'),
  fedprox: () => import('./averaging/fedprox.js'),
  fedavgm: () => import('./averaging/fedavgm.js'),
  fedadam: () => import('./averaging/fedadam.js'),
  fedyogi: () => import('./averaging/fedyogi.js'),
  scaffold: () => import('./averaging/scaffold.js'),
  fedbuff: () => import('./averaging/fedbuff.js'),
  fedper: () => import('./personalization/fedper.js'),
  'lg-fedavg': () => import('./personalization/lg-fedavg.js'),
  fedbn: () => import('./personalization/fedbn.js'),
  fedcg: () => import('./personalization/fedcg/index.js'),
  fedpdm: () => import('./personalization/fedpdm/index.js'),
  'boosted-trees': () => import('./boosted-trees/index.js'),
  glm: () => import('./regression/glm.js'),
  cox: () => import('./regression/cox.js'),
  dpo: () => import('./preference/dpo.js'),
  grpo: () => import('./rl/grpo.js'),
  gspo: () => import('./rl/gspo.js'),
  dapo: () => import('./rl/dapo.js'),
  rloo: () => import('./rl/rloo.js'),
  hacpo: () => import('./rl/hacpo/index.js'),
  'ha-dw': () => import('./rl/extensions/ha-dw/preset-method.js'),
  'rollout-scheduler': () => import('./rl/extensions/rollout-scheduler/preset-method.js'),
  sage: () => import('./rl/extensions/sage/preset-method.js'),
  r2m: () => import('./rl/extensions/r2m/preset-method.js'),
  'epistemic-exploration': () => import('./rl/extensions/epistemic-exploration/preset-method.js'),
  opd: () => import('./distillation/opd.js'),
  'wdl-opd': () => import('./distillation/wdl-opd.js'),
  fedmkt: () => import('./distillation/fedmkt.js'),
  fedcollm: () => import('./distillation/fedcollm.js'),
  lada: () => import('./distillation/lada/index.js'),
  elstar: () => import('./ranking/elstar.js'),
  unifar: () => loadRankingPreset('unifar'),
  't-mkr': () => loadRankingPreset('tMkr'),
  'fair-moe': () => loadRankingPreset('fairMoe'),
  'unpair-gr': () => import('./ranking/unpair-gr/index.js'),
  lasar: () => loadRankingPreset('lasar'),
  calir: () => loadRankingPreset('calir'),
  realign: () => loadRankingPreset('realign'),
  'intent-anony': () => loadRankingPreset('intentAnony'),
  'pre-route': () => loadRankingPreset('preRoute'),
  local: () => import('./baselines/local.js'),
  central: () => import('./baselines/central.js'),
  stats: () => import('./baselines/stats/index.js'),
  evaluate: () => import('./baselines/evaluate.js'),
};

/** By `POINT/NAME`, in the order in which they apply. */
export const BUILT_IN_EXTENSIONS: Readonly<Record<string, () => Promise<{ default: ExtensionDefinition }>>> = {
  'averaging/explore': () => import('./rl/extensions/epistemic-exploration/client-selector.js'),
  'rl/r2m': () => import('./rl/extensions/r2m/extension.js'),
  'rl/sage': () => import('./rl/extensions/sage/extension.js'),
  'rl/explore': () => import('./rl/extensions/epistemic-exploration/extension.js'),
  'rl/haDw': () => import('./rl/extensions/ha-dw/extension.js'),
  'rl/scheduler': () => import('./rl/extensions/rollout-scheduler/extension.js'),
};
