import { CoveyError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { BackendOptions, DeviceCache } from '../backend.js';
import { measureTuning, tuningWorkloads } from './measure-tuning.js';
import { combineVariants, findTuning, getPortableTuning, groupByFamily, type NamedTuning } from './named-tunings.js';
import { SelfTest } from './self-test.js';
import type { GpuSession } from './session.js';
import { describeAdapter, type KernelFamily, type KernelTuning, type KernelVariant } from './tuning.js';

/** It is part of every key, so releases that share a cache never read each other's entries. */
const CACHE_FORMAT = 1;
/** A variant must be this much faster than those listed before it, so that noise does not decide between equals. */
const MIN_SPEED_UP = 1.05;

export interface CalibrationOptions extends Pick<BackendOptions, 'pinnedTuning' | 'retest'> {
  readonly cache: DeviceCache;
  /** What there is to choose among. Nothing is measured if it is empty. */
  readonly variants: readonly KernelVariant[];
  /** For tests, which replace the cases and the clock. */
  readonly selfTest?: SelfTest;
  readonly measure?: (tuning: KernelTuning, family: KernelFamily) => Promise<number>;
}

export interface Calibration extends NamedTuning {
  /** What the self-test found wrong with each variant that is not used for that reason. */
  readonly faults: Readonly<Record<string, string>>;
  /** The milliseconds for each variant's workload. It is empty if the tuning was pinned, or there is no choice. */
  readonly times: Readonly<Record<string, number>>;
}

/** The cached outcome of measuring. */
type Choice = Pick<Calibration, 'name' | 'faults' | 'times'>;

/**
 * Chooses the tuning for a device: the pinned one if it passes the self-test, or else the fastest variant of each family
 * among those that pass. Throws if the portable kernels fail.
 */
export async function calibrate(
  session: GpuSession,
  adapter: GPUAdapter,
  options: CalibrationOptions,
): Promise<Calibration> {
  const { cache, variants, pinnedTuning, retest, selfTest = new SelfTest(session) } = options;
  const { measure = (tuning, family) => measureTuning(session, tuning, tuningWorkloads[family]) } = options;
  const portable = getPortableTuning(adapter);
  const getKey = async (subject: unknown, tuning: KernelTuning) =>
    JSON.stringify([CACHE_FORMAT, identifyDriver(adapter), subject, await selfTest.digest(tuning)]);
  const readCache = async (key: string) => (retest ? undefined : parseEntry(await cache.get(key)));

  async function findFault({ name, tuning }: NamedTuning): Promise<string | undefined> {
    const key = await getKey('self-test', tuning);
    const cached = await readCache(key);
    if (cached?.passed === true) return undefined;
    // The fault may have been a passing one, such as a full GPU, and without the portable kernels nothing runs.
    if (typeof cached?.fault === 'string' && name !== portable.name) return cached.fault;
    const fault = await selfTest.findFault(tuning);
    await cache.put(key, JSON.stringify({ passed: fault === undefined, fault }));
    // A variant that hangs the device is now on record, but nothing more can be tested on this one.
    session.gpu.throwIfLost();
    return fault;
  }

  async function chooseByMeasuring(): Promise<Choice> {
    const faults: Record<string, string> = {};
    const times: Record<string, number> = {};
    const families = groupByFamily(variants);
    // Each variant is tried beside the best of the other families so far, so the final combination has been tested too.
    let best = families.map(([portableVariant]) => portableVariant);
    for (const [place, family] of families.entries()) {
      if (family.length === 1) continue;
      for (const variant of family) {
        const candidate = combineVariants(best.with(place, variant));
        const fault = await findFault(candidate);
        if (fault) {
          faults[variant.name] = fault;
          continue;
        }
        times[variant.name] = await measure(candidate.tuning, variant.family);
        if (times[variant.name] * MIN_SPEED_UP < times[best[place].name]) best = best.with(place, variant);
      }
    }
    return { name: combineVariants(best).name, faults, times };
  }

  const portableFault = await findFault(portable);
  if (portableFault) {
    throw new CoveyError(
      'failed',
      `${describeAdapter(adapter)} failed Covey's self-test: ${portableFault}. Update its driver, or use the cpu back end.`,
    );
  }
  if (variants.length === 0) return { ...portable, faults: {}, times: {} };

  const findSoundTuning = async (name: unknown) => {
    const found = findTuning(variants, name);
    return found && !(await findFault(found)) ? found : undefined;
  };
  const pinned = await findSoundTuning(pinnedTuning);
  if (pinned) return { ...pinned, faults: {}, times: {} };

  const choiceKey = await getKey(
    variants.map(({ name }) => name),
    portable.tuning,
  );
  const cached = await readCache(choiceKey);
  const remembered = await findSoundTuning(cached?.name);
  if (remembered && isRecord(cached?.faults) && isRecord(cached.times)) return { ...(cached as Choice), ...remembered };

  const choice = await chooseByMeasuring();
  await cache.put(choiceKey, JSON.stringify(choice));
  return { ...choice, ...(findTuning(variants, choice.name) ?? portable) };
}

/** Dawn's description names the driver's version. A browser leaves that out, and its own version must stand in. */
function identifyDriver({ info }: GPUAdapter): unknown[] {
  return [info.vendor, info.architecture, info.device, info.description, globalThis.navigator?.userAgent];
}

/** A damaged entry counts as none. */
function parseEntry(text: string | undefined): Record<string, unknown> | undefined {
  try {
    const entry: unknown = JSON.parse(text ?? '');
    return isRecord(entry) ? entry : undefined;
  } catch {
    return undefined;
  }
}
