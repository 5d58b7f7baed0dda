import { PurserError } from '../../lib/errors/error.ts';

/** Why an Application stays as it is, and what to do instead. */
export function refusal(reason: string, alternative: string): PurserError {
  return new PurserError('input', reason, alternative);
}
