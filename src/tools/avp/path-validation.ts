import { PurserError } from '../../lib/errors/error.ts';

/** A check for AVP_PATH_VALIDATION, which is an unanchored expression in Go's syntax. */
export async function pathValidator(expression: string | undefined): Promise<((path: string) => void) | undefined> {
  if (!expression) return undefined;
  const { RE2JS } = await import('re2js');
  let pattern: ReturnType<typeof RE2JS.compile>;
  try {
    pattern = RE2JS.compile(expression);
  } catch {
    throw new PurserError(
      'settings',
      `${expression} is not a valid regular expression`,
      'Correct AVP_PATH_VALIDATION.',
    );
  }
  return (path) => {
    if (pattern.matcher(path).find()) return;
    throw new PurserError(
      'policy',
      `the path ${path} is disallowed by AVP_PATH_VALIDATION restriction`,
      'Use an allowed path.',
    );
  };
}
