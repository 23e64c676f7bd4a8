import * as z from 'zod';
import { LoadedModel } from '../../models/language/loaded.js';
import { number, records, refuse, tensors } from '../../shared/fields.js';
import { promptSchema } from '../../shared/prompt.js';
import { pickBy, underPrefix, withPrefix } from '../../shared/records.js';
import type { TensorSpecs, Tensors } from '../../shared/tensor.js';
import { add, subtract } from '../../shared/weights.js';
import { agentEvaluation, assess } from '../common/assessment.js';
import { checkRecords, startOf } from '../common/texts.js';
import { type Client, groupPrefix, type Language, type Method, task } from '../contract.js';
import { asOffered } from '../pool.js';
import { Loop, type LoopState, sharedPrefix, sizeOf, steeringOf } from './loop.js';
import type { LoopSetup, Notes, Parts, Result, Totals } from './parts.js';
import { metricsOf, notesField, totalsOf } from './reporting.js';

export const checkProblems: Method<unknown, unknown, Language>['checkData'] = (data, model) =>
  checkRecords(model, data, ['prompt', 'reference']);

/** The loop's plain federated form: each client learns from its own rollouts, and weights are averaged within each group. */
export function averagedLoop(
  setup: LoopSetup,
  chosen: Pick<Parts, 'loss'> & Partial<Parts>,
): Method<{ weights: Tensors; notes: Notes; beliefs?: unknown }, LoopState, Language> {
  const { job, options } = setup;
  const loop = new Loop(setup, chosen);
  const { parts } = loop;
  const totals = totalsOf(parts);

  // One mean serves every group at once, since each client holds only its own group's tensors.
  const groups = setup.groups.size ? [...setup.groups] : [[undefined, setup.model] as const];
  const policies = groups.map(([group, model]) => ({ prefix: groupPrefix(group), model }));
  const companions = policies.flatMap(({ prefix }) =>
    Object.entries(parts.companions).flatMap(([name, { model, role }]) =>
      role === 'shared' ? [{ prefix: `${prefix}${name}.`, model }] : [],
    ),
  );
  const extras = policies.flatMap(({ prefix, model }) =>
    Object.entries(parts.shared).map(([part, { specsFor, startFor }]) => ({
      prefix: prefix + sharedPrefix(part),
      tensors: specsFor(model),
      start: () => startFor(model),
    })),
  );
  const [ofPolicies, ofCompanions] = [policies, companions].map((models) =>
    models.map(({ prefix, model }) => ({ prefix, tensors: model.tensors, start: () => startOf(job, model) })),
  );
  const averaged = [...ofPolicies, ...ofCompanions, ...extras];
  const specsOf = (sets: typeof averaged): TensorSpecs =>
    Object.assign({}, ...sets.map(({ prefix, tensors }) => withPrefix(prefix, tensors)));
  const weightsField = tensors(specsOf(averaged), { partial: true });
  const policySpecs = specsOf(ofPolicies);
  const policiesIn = (weights: Tensors) => pickBy(weights, (_, name) => name in policySpecs);
  const ownPart = (all: Tensors, group?: string) =>
    withPrefix(groupPrefix(group), underPrefix(groupPrefix(group), all));
  const evaluation = agentEvaluation(setup, { weights: weightsField }, ({ weights }, { group }) =>
    underPrefix(groupPrefix(group), weights),
  );

  const train = task({
    name: 'train',
    request: {
      weights: weightsField,
      problems: records(z.array(z.object({ prompt: promptSchema, reference: z.string() })), { kind: 'text' }),
      notes: notesField(),
      assigned: number({ min: 1, max: 2 ** 16 }),
    },
    reply: { ...totals.fields, delta: weightsField },
    async run({ weights, problems, notes, assigned }, client: Client<LoopState, Language>) {
      const prefix = groupPrefix(client.group);
      const sent = underPrefix(prefix, weights);
      const stages = await loop.begin(client, client.round === 1 ? await loop.warmStart(client, sent) : sent, {
        offered: asOffered(problems),
        notes,
        assigned,
      });
      const groups = (await stages.gather()).map((group) => stages.judged(group));
      const experiences = groups.flatMap((group) => group.experiences);
      const trained = await stages.learn(groups);
      return {
        reply: { ...totals.fill(stages.turn.totals), delta: withPrefix(prefix, subtract(trained, sent)) },
        weight: Math.max(1, parts.loss.per === 'rollout' ? groups.length : sizeOf(parts.loss, experiences)),
        state: stages.state,
      };
    },
  });

  return {
    tasks: [train, evaluation.task],
    checkData: parts.verified ? checkProblems : (data, model) => checkRecords(model, data, ['prompt']),
    async initial() {
      const weights: Tensors = {};
      for (const { prefix, start } of averaged) Object.assign(weights, withPrefix(prefix, await start()));
      return { weights, notes: {} };
    },

    async round({ weights, notes, beliefs }, federation) {
      const dealt = parts.assign?.(steeringOf(federation, beliefs, 'clients'), federation.cohort);
      const assignedTo = (client: string) => dealt?.groups.get(client) ?? options.prompts;
      const most = dealt ? Math.max(...dealt.groups.values()) : options.prompts;
      const { records: offered } = loop.offer(federation, undefined, most * (1 + parts.refills));
      const problems = offered.map(({ prompt = '', reference = '' }) => ({ prompt, reference }));
      const own = (client: string) => ownPart(weights, federation.groupOf(client));
      const results = new Map<string, Result>();
      const request = (client: string) => ({ weights: own(client), problems, notes, assigned: assignedTo(client) });
      const { delta, ...sums } = await federation.mean(train, request, {
        among: dealt && [...dealt.groups.keys()],
        check({ delta, ...counts }, client) {
          if (String(Object.keys(delta).sort()) !== String(Object.keys(own(client)).sort()))
            throw refuse("its tensors are not those of its group's model");
          const { ordinaryReward: successes, ordinaryRollouts: trials } = counts as Totals;
          const allowed = (assignedTo(client) + options.privatePrompts) * options.groupSize * (1 + parts.refills);
          if (dealt && (successes > trials || trials > allowed)) throw refuse('it counts more than it was assigned');
          results.set(client, { successes, trials });
        },
      });
      federation.report({ ...metricsOf(sums), ...parts.review(sums, federation, notes) });
      const heard = federation.cohort.flatMap((arm) =>
        results.has(arm) ? { ...(results.get(arm) as Result), arm } : [],
      );
      return { weights: add(weights, delta), notes: parts.remember(notes, sums), beliefs: dealt?.learn(heard) };
    },

    async evaluate(state, federation) {
      const { test, compute } = federation;
      const weights = policiesIn(state.weights);
      if (!test || setup.groups.size)
        return evaluation.report(federation, (client) => ({ weights: ownPart(weights, federation.groupOf(client)) }));
      federation.report(await assess(setup, await LoadedModel.load(compute, setup.model, weights), test, federation));
    },
    model: ({ weights }) => policiesIn(weights),
  };
}
