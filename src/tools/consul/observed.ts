// Everything that a plan rests on. Consul's objects are kept as it sent them, so that an update loses no field.
import type { PurserError } from '../../lib/errors/error.ts';
import type { ValueMap } from '../../lib/yaml/value.ts';
import type { Component } from './options.ts';
import type { Secret } from './secrets.ts';

export type Management =
  | { state: 'given'; token: string }
  | { state: 'stored'; token: string }
  /** Consul accepted the proposed token, and the job was killed before it noted that. */
  | { state: 'proposed'; token: string; secret: Secret }
  | { state: 'none'; secret?: Secret };

export interface ObservedComponent {
  /** What the Secret holds. */
  stored?: string;
  /** The token with the stored SecretID; without a Secret, the one that an earlier run made for it. */
  token?: ValueMap;
}

export interface RunningServer {
  address: string;
  node: string;
  /** Changes whenever the agent may have lost its token. */
  incarnation: string;
  token?: ValueMap;
}

export interface SilentServer {
  address: string;
  failure: PurserError;
  wasInstalled: boolean;
}

/** The account with which Consul reviews logins. */
export type Reviewer = { state: 'no-secret' } | { state: 'unfilled' } | { state: 'ready'; jwt: string; caCert: string };

export interface Observed {
  datacenter: string;
  management: Management;
  policies: ReadonlyMap<string, ValueMap | undefined>;
  components: ReadonlyMap<Component, ObservedComponent>;
  /** Empty with a given token. */
  servers: readonly (RunningServer | SilentServer)[];
  /** How many servers the cluster has. */
  peers: number;
  anonymous?: ValueMap;
  reviewer?: Reviewer;
  authMethod?: ValueMap;
  bindingRules: readonly ValueMap[];
}
