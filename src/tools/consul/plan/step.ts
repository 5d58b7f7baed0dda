import type { PurserError } from '../../../lib/errors/error.ts';
import type { Value } from '../../../lib/yaml/value.ts';
import type { NewSecret, Secret } from '../secrets.ts';

/** One write. Only `summary` may be shown, and `notice`, a warning of what the write brings about. */
export type Step = { summary: string; notice?: string } & (
  | { kind: 'bootstrap'; name: string; proposed: string; secret?: Secret }
  | { kind: 'confirm-bootstrap'; token: string; secret: Secret }
  | { kind: 'secret'; secret: NewSecret }
  /** Any server will do, unless `address` names one. */
  | { kind: 'consul'; method: 'PUT' | 'DELETE'; path: string; body?: Value; address?: string }
);

export type Finding =
  | Step
  | { kind: 'notice'; message: string }
  /** Part of the goal has to wait. The steps go ahead. */
  | { kind: 'wait'; failure: PurserError }
  /** The goal cannot be reached. No step is taken. */
  | { kind: 'conflict'; failure: PurserError };

export function put(summary: string, path: string, body: Value, address?: string): Step {
  return { kind: 'consul', summary, method: 'PUT', path, body, address };
}

export function notice(message: string): Finding {
  return { kind: 'notice', message };
}
