import { createGrpcTransport } from '../client/node/grpc-transport.js';
import { runClients } from '../client/runtime/connection.js';
import { Participant } from '../client/runtime/participant.js';
import { signIn } from '../client/transport/sign-in.js';
import type { Dataset } from '../datasets/rows.js';
import { computeStatistics } from '../datasets/statistics.js';
import type { Invitation } from '../federation/invitation.js';
import type { Engine } from '../kernels/engine.js';
import { secureRandomHex } from '../shared/digest.js';
import type { SeededRandom } from '../shared/random/seeded.js';
import { nullStore } from './server-process.js';

interface Device {
  readonly name: string;
  readonly key: string;
  readonly data: Dataset;
  /** Set while it is present. */
  connection?: AbortController;
}

/** Real clients in this process, each with its own key and TLS connection, that come and go without notice. */
export class DeviceFleet {
  /** How many devices there have been. */
  created = 0;
  readonly #devices: Device[];

  constructor(
    datasets: readonly Dataset[],
    private readonly invitation: Invitation,
    private readonly engine: Engine,
    private readonly random: SeededRandom,
  ) {
    this.#devices = datasets.map((data) => this.#createDevice(data));
  }

  /** Connects absent devices, drawn at random, until `count` are present. */
  fillTo(count: number): void {
    const absent = this.#devices.filter(({ connection }) => !connection);
    for (const device of this.random.sample(absent, count - (this.#devices.length - absent.length)))
      this.#connect(device);
  }

  /** Cuts off present devices, whatever they are doing. They may come back. */
  disconnect(count: number): void {
    const present = this.#devices.filter(({ connection }) => connection);
    for (const device of this.random.sample(present, count)) {
      device.connection?.abort();
      device.connection = undefined;
    }
  }

  /** These devices go for good, and new ones with new keys take their places. */
  replace(count: number): void {
    for (const device of this.random.sample(this.#devices, count)) {
      device.connection?.abort();
      this.#devices[this.#devices.indexOf(device)] = this.#createDevice(device.data);
    }
  }

  #createDevice(data: Dataset): Device {
    return { name: `device-${this.created++}`, key: secureRandomHex(32), data };
  }

  #connect(device: Device): void {
    const { name, key, data } = device;
    device.connection = new AbortController();
    const { signal } = device.connection;
    runClients({
      engine: this.engine,
      signal,
      dial: () => createGrpcTransport(this.invitation),
      signIn: async (transport) => void (await signIn(transport, this.invitation, key, name)),
      prepare: async ({ job }) => ({
        participants: [new Participant(name, data, nullStore, { skipReplyCache: true })],
        description: computeStatistics(data, job.data),
      }),
    }).catch((error) => {
      if (!signal.aborted) throw error;
    });
  }
}
