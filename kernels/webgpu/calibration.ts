import { CoveyError } from '../../shared/errors.js';
import { isRecord } from '../../shared/objects.js';
import type { BackendOptions, DeviceCache } from '../backend.js';
import { measureTuning, tuningWorkloads } from './measure-tuning.js';
import { combineVariants, findTuning, getPortableTuning, groupByFamily, type NamedTuning } from './named-tunings.js';
import { describeFault, SelfTest } from './self-test.js';
import type { GpuSession } from './session.js';
import { describeAdapter, type KernelFamily, type KernelTuning, type KernelVariant } from './tuning.js';

/** It is part of every key, so releases that share a cache never read each other's entries. */
const CACHE_FORMAT = 1;
/** A variant must be this much faster than those listed before it, so that noise does not decide between equals. */
const MIN_SPEED_UP = 1.05;
/** One test that never ended may have been interrupted by the user, or may still run in another process. */
const MAX_UNFINISHED_TESTS = 2;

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

  async function recordResult({ tuning }: NamedTuning, fault: string | undefined): Promise<string | undefined> {
    await cache.put(await getKey('self-test', tuning), JSON.stringify({ passed: fault === undefined, fault }));
    // A variant that loses the device is now on record, but nothing more can be tested on this one.
    session.gpu.throwIfLost();
    return fault;
  }

  async function findFault(candidate: NamedTuning): Promise<string | undefined> {
    const key = await getKey('self-test', candidate.tuning);
    const entry = parseEntry(await cache.get(key));
    if (entry?.passed === true && !retest) return undefined;
    // Without the portable kernels nothing runs, so those get another chance every time.
    if (candidate.name !== portable.name) {
      if (typeof entry?.fault === 'string' && !retest) return entry.fault;
      // A driver that crashes takes the process with it, so the attempt is recorded first.
      const unfinished = Number(entry?.unfinished) || 0;
      if (unfinished >= MAX_UNFINISHED_TESTS) return 'its test crashed or hung';
      await cache.put(key, JSON.stringify({ unfinished: unfinished + 1 }));
    }
    const fault = await selfTest.findFault(candidate.tuning).catch(async (error) => {
      await cache.put(key, '{}');
      throw error;
    });
    return recordResult(candidate, fault);
  }

  /** Gives the milliseconds of the variant's workload, or else its fault. */
  async function tryVariant(
    variant: KernelVariant,
    candidate: NamedTuning,
  ): Promise<{ ms: number } | { fault: string }> {
    const fault = await findFault(candidate);
    if (fault) return { fault };
    try {
      return { ms: await measure(candidate.tuning, variant.family) };
    } catch (error) {
      if (variant.portable) throw error;
      const fault = `while it was timed, ${describeFault(error)}`;
      await recordResult(candidate, fault);
      return { fault };
    }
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
        const result = await tryVariant(variant, combineVariants(best.with(place, variant)));
        if ('fault' in result) {
          faults[variant.name] = result.fault;
          continue;
        }
        times[variant.name] = result.ms;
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

  const findPassingTuning = async (name: unknown) => {
    const found = findTuning(variants, name);
    return found && !(await findFault(found)) ? found : undefined;
  };
  const pinned = await findPassingTuning(pinnedTuning);
  if (pinned) return { ...pinned, faults: {}, times: {} };

  const choiceKey = await getKey(
    variants.map(({ name }) => name),
    portable.tuning,
  );
  const cached = retest ? undefined : parseEntry(await cache.get(choiceKey));
  const remembered = await findPassingTuning(cached?.name);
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
