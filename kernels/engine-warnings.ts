import { formatBytes, pluralize } from '../shared/format.js';
import type { BackendInfo } from './backend.js';
import type { EngineRecord, EngineSettings } from './engine-settings.js';

function describeThreads({ threads, largeModelThreads }: EngineSettings): string {
  const forLargeModel = largeModelThreads === threads ? '' : ` (${largeModelThreads} for a large model)`;
  return pluralize(threads, 'thread') + forLargeModel;
}

const describeMemory = ({ memoryBytes }: EngineSettings) =>
  memoryBytes === undefined ? 'no memory budget' : `a memory budget of ${formatBytes(memoryBytes)}`;

/** One phrase for each setting, always in the same order. */
const describeEngine = (record: EngineRecord): string[] => [
  `the ${record.backend} back end`,
  describeThreads(record),
  describeMemory(record),
  record.tuning === undefined ? '' : `the tuning "${record.tuning}"`,
];

/** What a user should know before a run computes: a job key that is not honoured, or a change from the stored settings. */
export function listEngineWarnings(
  { info, settings }: { info: BackendInfo; settings: EngineSettings },
  { f16, recorded }: { f16?: boolean; recorded?: EngineRecord },
): string[] {
  const warnings = [];
  if (f16 && !info.f16) {
    const reason = info.whyNotF16 ?? 'it needs the webgpu back end';
    warnings.push(`"arithmetic: f16" is not used, since ${reason}. This machine computes in f32.`);
  }
  const before = recorded ? describeEngine(recorded) : [];
  const now = describeEngine({ ...settings, backend: info.name });
  const changed = [...before.keys()].filter((i) => before[i] && now[i] && before[i] !== now[i]);
  if (changed.length > 0) {
    const [was, is] = [before, now].map((phrases) => changed.map((i) => phrases[i]).join(' and '));
    warnings.push(
      `The run used ${was} so far, and goes on with ${is}. That may change the last digits of its results.`,
    );
  }
  return warnings;
}
