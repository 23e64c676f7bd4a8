// A network cut in two, for methods that share only one half.
import { SettingError } from '../../shared/settings.js';
import { suggestName } from '../../shared/suggest.js';
import type { Layer } from '../nn/layer.js';

/** In a built-in model, an activation stands between the two. */
export interface ExtractorAndHead {
  /** From examples to [batch, width]. */
  readonly extractor: Layer;
  readonly head: Layer;
  /** The number of features that the extractor gives. */
  readonly width: number;
  /** The part of the extractor that comes after a pretrained backbone. */
  readonly projection?: Layer;
  /** If this is set, the halves tell the tensors apart but cannot run apart, for the reason that it gives. */
  readonly whyInseparable?: string;
}

const MAX_LISTED_LAYERS = 40;

/** Lists layers for an error. Of a long list, it keeps the outer modules. */
export function listLayers(layers: readonly string[]): string {
  const getDepth = (name: string) => name.split('.').length;
  const outermost = new Set(layers.toSorted((a, b) => getDepth(a) - getDepth(b)).slice(0, MAX_LISTED_LAYERS));
  const listed = layers.filter((name) => outermost.has(name));
  return `${listed.join(', ')}${listed.length < layers.length ? `, and ${layers.length - listed.length} more` : ''}`;
}

export function unknownLayerError(name: string, layers: readonly string[]): SettingError {
  const suggestion = suggestName(name, layers);
  const hint = suggestion.startsWith('Did you mean') ? `${suggestion} ` : '';
  return new SettingError(
    ['model', 'cut'],
    `the model has no layer "${name}" to cut after. ${hint}Its layers are ${listLayers(layers)}.`,
  );
}
