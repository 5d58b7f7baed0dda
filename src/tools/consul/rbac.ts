// What the job makes of Kubernetes' denials.
import { PurserError } from '../../lib/errors/error.ts';

/** The Kubernetes client points at the rights that renders need, which are not the job's. */
export function pointAtExampleRbac(error: unknown): never {
  if (!isDenial(error)) throw error;
  const next = error.next.replace('docs/security.md', 'examples/consul/acl-init/rbac.yaml');
  throw new PurserError('denied', error.message, next, error.location);
}

export function unlessDenied(error: unknown): undefined {
  if (isDenial(error)) return undefined;
  throw error;
}

function isDenial(error: unknown): error is PurserError {
  return error instanceof PurserError && error.code === 'denied';
}
