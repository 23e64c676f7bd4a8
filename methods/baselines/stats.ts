import * as z from 'zod';
import { defineMethod } from '../index.js';

/** Every run pools its sites' statistics before round 1. This one does nothing else. */
export default defineMethod({
  name: 'stats',
  version: 1,
  summary: "Federated analytics: the sites' pooled statistics, and no training.",
  options: z.strictObject({}),
  analytic: true,
  create: () => ({ tasks: [], initial: () => ({}), round: async (state) => state }),
});
