import { usageError } from './command.ts';

const UNIT_MS = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|s|m|h)/g;

/** A duration as Go writes it, in milliseconds. */
export function duration(flag: string, text: string, shortest: string): number {
  const msOf = (given: string): number =>
    [...given.matchAll(DURATION_PART)].reduce((sum, [, count, unit]) => sum + Number(count) * UNIT_MS[unit as 's'], 0);
  const ms = msOf(text);
  if (text.replace(DURATION_PART, '') === '' && ms >= msOf(shortest) && ms <= msOf('24h')) return ms;
  throw usageError(`${flag} must be a duration from ${shortest} to 24h, such as 30s or 1m30s`);
}
