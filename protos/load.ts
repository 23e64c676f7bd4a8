import { fileURLToPath } from 'node:url';
import { loadSync } from '@grpc/proto-loader';
import type { AdminServiceDefinition } from './generated/covey/v1/AdminService.js';
import type { FederationServiceDefinition } from './generated/covey/v1/FederationService.js';
import { MAX_MESSAGE_BYTES } from './limits.js';

const files = ['federation', 'admin'].map((name) =>
  fileURLToPath(new URL(`./covey/v1/${name}.proto`, import.meta.url)),
);

/** The options must match those that the types were generated with, in scripts/build.mjs. */
const packageDefinition = loadSync(files, { longs: Number, enums: String, defaults: true, oneofs: true });

export const SERVICE_NAME = 'covey.v1.FederationService';
export const federationService = packageDefinition[SERVICE_NAME] as unknown as FederationServiceDefinition;
export const adminService = packageDefinition['covey.v1.AdminService'] as unknown as AdminServiceDefinition;

export const channelOptions = {
  // With HTTP/2's default window of 64 KiB, a download runs at a third of the speed.
  'grpc-node.flow_control_window': 2 ** 24,
  'grpc.max_receive_message_length': MAX_MESSAGE_BYTES,
  'grpc.enable_channelz': 0,
};
