import { openEngine } from '../../kernels/node/open.js';
import { predict } from '../../simulations/predict.js';
import type { CommonFlags } from '../flags.js';
import type { Output } from '../output.js';

const csvField = (text: string) => (/[",\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);

export async function run(output: Output, model: string, flags: CommonFlags & { data: string }): Promise<void> {
  const engine = await openEngine(flags.backend);
  const predictions = await predict(engine, model, flags.data).finally(() => engine.close());
  for (const prediction of predictions) output.record({ event: 'prediction', ...prediction });
  output.say(
    [
      'label,probability',
      ...predictions.map(({ label, probability }) => `${csvField(label)},${probability.toFixed(4)}`),
    ].join('\n'),
  );
}
