import type { Examples } from '../../datasets/encoding.js';
import { refuse } from '../../federation/fields.js';
import type { DpSgdPlan } from '../../federation/privacy/dp-sgd.js';

// Under DP-SGD a task's handler gets examples that it cannot read, and can only train on, once. So whatever it replies or
// keeps is computed from DP-SGD's weights, and has their guarantee.

export interface Seal {
  readonly plan: DpSgdPlan;
  /** Gives the real examples, the first time that it is called. */
  open(): Examples;
  warn(message: string): void;
}

const seals = new WeakMap<Examples, Seal>();

/** Their `size` is 1, whatever the number of rows. */
export function sealExamples(data: Examples, plan: DpSgdPlan, warn: Seal['warn']): Examples {
  if (plan.unit === 'entity' && !data.entities) throw refuse('the examples lack the column that data.entity names');
  const refuseToRead = (): never => {
    throw refuse('the task reads its examples, which under privacy.dp.unit it may only train on, once');
  };
  const sealed = {
    shape: data.shape,
    size: 1,
    write: refuseToRead,
    get labels() {
      return refuseToRead();
    },
  };
  let isOpened = false;
  const open = () => {
    if (isOpened) refuseToRead();
    isOpened = true;
    return data;
  };
  seals.set(sealed, { plan, open, warn });
  return sealed;
}

export const findSeal = (data: Examples): Seal | undefined => seals.get(data);
