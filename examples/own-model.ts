// covey simulate job.yaml --plugin examples/own-model.ts --set 'model={ name: residual, width: 64 }'
import { defineModel, flatten, type Layer, layerNorm, linear, relu, sequential } from 'covey-fl/models';

/** A layer is its tensors and a function of symbolic values. Covey traces and differentiates that. */
const withSkipConnection = (inner: Layer): Layer => ({
  tensors: inner.tensors,
  forward: (x, pass) => x.add(inner.forward(x, pass)),
});

export default defineModel({
  name: 'residual',
  build({ shape, outputs, options }) {
    const inputs = shape.reduce((a, b) => a * b);
    const width = Number(options.width ?? 128);
    return sequential({
      flatten,
      stem: linear(inputs, width),
      block: withSkipConnection(sequential({ norm: layerNorm(width), relu, fc: linear(width, width) })),
      head: linear(width, outputs),
    });
  },
});
