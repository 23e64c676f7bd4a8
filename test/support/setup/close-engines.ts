import { afterAll } from 'vitest';
import { closeEngines } from '../engines.js';

afterAll(closeEngines);
