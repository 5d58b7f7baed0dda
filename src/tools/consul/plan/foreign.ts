// Objects that have one of the job's names, and that the job did not create.
import { PurserError } from '../../../lib/errors/error.ts';
import type { ValueMap } from '../../../lib/yaml/value.ts';
import { descriptionOf, MARK } from '../names.ts';
import type { Finding } from './step.ts';

export const HOW_TO_HAND_OVER = `To let Purser change it, add "${MARK}" to its description.`;

const CONSUL_K8S_DESCRIPTIONS = [
  'Agent Token Policy',
  'Anonymous token Policy',
  'Kubernetes Auth Method',
  'Kubernetes binding rule',
];

/** Whether consul-k8s' `server-acl-init` made it, for the purpose that this job has too. */
export function isFromConsulK8s(object: ValueMap): boolean {
  return [...CONSUL_K8S_DESCRIPTIONS, `${object.Name} Token Policy`].includes(descriptionOf(object));
}

export function conflict(message: string, next = HOW_TO_HAND_OVER): Finding {
  return { kind: 'conflict', failure: new PurserError('conflict', message, next) };
}
