export * from '../../hub/node/hub.js';
