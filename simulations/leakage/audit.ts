export * from '../../applications/leakage-audit/node/audit.js';
