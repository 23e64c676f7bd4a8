import { fileURLToPath } from 'node:url';
import { loadSync } from '@grpc/proto-loader';
import type { FederationServiceDefinition } from './generated/covey/v1/FederationService.js';

/** The options must match those that the types were generated with, in scripts/build.mjs. */
export const packageDefinition = loadSync(fileURLToPath(new URL('./covey/v1/federation.proto', import.meta.url)), {
  longs: Number,
  enums: String,
  defaults: true,
  oneofs: true,
});

export const SERVICE_NAME = 'covey.v1.FederationService';
export const federationService = packageDefinition[SERVICE_NAME] as unknown as FederationServiceDefinition;

/** With HTTP/2's default window of 64 KiB, a download runs at a third of the speed. */
export const channelOptions = { 'grpc-node.flow_control_window': 2 ** 24 };
