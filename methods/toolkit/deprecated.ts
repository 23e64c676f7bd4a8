import { type ClassifierFitOptions, fitClassifier } from '../../domains/classification/training.js';
import { fitLocal } from '../../domains/training.js';
import { counter } from '../../federation/fields.js';
import type { FitResult } from '../../models/training/learner.js';

/** @deprecated Use `fitLocal`. */
export const learnLocally = fitLocal;
/** @deprecated Use `fitClassifier`. */
export const trainLocally = fitClassifier;
/** @deprecated Use `counter`. */
export const tally = counter;
/** @deprecated Use `ClassifierFitOptions`. */
export type Fit = ClassifierFitOptions;
/** @deprecated Use `FitResult`. */
export type Fitted = FitResult;
