import { PurserError, systemCode } from '../../lib/errors/error.ts';
import { HOW_TO_WAIT_LONGER } from '../../lib/errors/hints.ts';

const DENIED =
  /AccessDenied|AuthFailure|Unauthori[sz]ed|Unrecognized|Token|Signature|IDPRejected|Decryption|KMS|InvalidKeyId/;
const TRANSIENT = /Throttl|TooMany|LimitExceeded|Timeout|IDPCommunication/;

/** The name of the exception with which AWS answered. */
export function exceptionOf(error: unknown): string | undefined {
  return error instanceof Error && '$fault' in error && /^\w{1,64}$/.test(error.name) ? error.name : undefined;
}

/** AWS's messages can quote the request, credentials included, so only an exception's name is shown. */
export function explain(error: unknown, service: string, action: string, signal: AbortSignal): PurserError {
  if (error instanceof PurserError) return error;
  const { name, $metadata } = error as Error & { $metadata?: { httpStatusCode?: number } };
  if (name === 'CredentialsProviderError' || name === 'TokenProviderError') {
    const next = "Set AWS_PROFILE or the AWS_* keys, log in again, or give the pod's ServiceAccount a role.";
    return new PurserError('identity', 'no usable AWS credentials were found', next);
  }

  const status = $metadata?.httpStatusCode ?? 0;
  const exception = exceptionOf(error)?.replace(/^(Unknown|Error)$/, '');
  const problem = exception || (status ? `HTTP ${status}` : (systemCode(error) ?? 'no usable answer'));
  const isRefusal = status >= 400 && status < 500 && status !== 429 && !TRANSIENT.test(problem);
  if (isRefusal && (status === 401 || status === 403 || DENIED.test(problem))) {
    const next = "Check the credentials, the role's trust and permission policies, and the KMS key's policy.";
    return new PurserError('denied', `${service} denies ${action} (${problem})`, next);
  }
  if (isRefusal && exception) {
    return new PurserError('reference', `${service} refuses ${action} (${problem})`, 'Check the name and the version.');
  }
  const next = "Check the store's region and endpoint, and the account's request quota, then render again.";
  return new PurserError(
    'unavailable',
    `${service} is unavailable (${signal.aborted ? 'no answer in time' : problem})`,
    signal.aborted ? `${next} ${HOW_TO_WAIT_LONGER}` : next,
  );
}
