export * from '../../applications/leakage-audit/metrics.js';
