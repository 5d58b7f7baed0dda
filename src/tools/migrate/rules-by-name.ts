// What the text of an `ignoreDifferences` rule says about its purpose.
import type { IgnoredField, IgnoreRule } from '../repository/ignore-differences.ts';

const PASSWORD = /pass|secret|token|key|cookie|salt/i;
/** What controllers commonly write into a chart's Secret: certificates, their keys, and a ServiceAccount's token. */
const FILLED_IN = /tls|crt|cert|pem|(^|[^a-z])ca([^a-z]|$)|\.key$|^token$/i;
const CHECKSUM = /^(checksum\b|rollme$)/;

/** Whether `field` is one password of a Secret, or a checksum annotation, however badly it is spelled. */
export function namesRandomValue({ kind }: IgnoreRule, { pattern = [] }: IgnoredField): boolean {
  const steps = pattern.map((step) => (typeof step === 'string' ? step : '*'));
  if (steps.some((step, at) => steps[at - 1] === 'annotations' && CHECKSUM.test(step))) return true;
  const [map, ...parts] = steps;
  const key = parts.join('.').replaceAll('~', '.');
  return kind === 'Secret' && (map === 'data' || map === 'stringData') && PASSWORD.test(key) && !FILLED_IN.test(key);
}

/** Whether the key of a Secret or an annotation is cut at a slash, or has a tilde, which no such key may have. */
export function hasImpossibleKey({ pattern = [] }: IgnoredField): boolean {
  const map = pattern.findIndex((step) => step === 'data' || step === 'annotations');
  const key = map < 0 ? [] : pattern.slice(map + 1);
  return key.length > 1 || String(key[0]).includes('~');
}
