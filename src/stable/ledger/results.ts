import { X509Certificate } from 'node:crypto';
import { PurserError } from '../../errors/error.ts';
import type { Result } from './format.ts';

export function newResult(input: string, value: Result['value']): Result {
  const now = Date.now();
  const result = { input, value, createdAt: new Date(now).toISOString() };
  return typeof value === 'object'
    ? { ...result, expiresAt: new Date(now + lifetimeOf(value.Cert)).toISOString() }
    : result;
}

/** A certificate is due when a third of its life is left. One that was never valid would be due for ever, so is not. */
export function isDue({ createdAt, expiresAt }: Result): boolean {
  const [start, end] = [Date.parse(createdAt), Date.parse(expiresAt ?? '')];
  return end > start && Date.now() >= end - (end - start) / 3;
}

function lifetimeOf(pem: string): number {
  try {
    const { validFrom, validTo } = new X509Certificate(pem);
    return Date.parse(validTo) - Date.parse(validFrom);
  } catch {
    throw new PurserError(
      'input',
      'the chart made a certificate that cannot be read',
      'Check the arguments of its certificate functions.',
    );
  }
}
