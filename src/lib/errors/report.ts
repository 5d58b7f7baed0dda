import { FailuresWithNotices, PurserError, systemCode } from './error.ts';

/** The text that a user sees for anything thrown. Equal failures appear once, with all their places. */
export function report(error: unknown): string {
  const groups = new Map<string, { failure: PurserError; places: Set<string> }>();
  const unexpected = new Set<string>();
  for (const each of flatten(error)) {
    if (each instanceof PurserError) {
      const key = JSON.stringify([each.code, each.message, each.next]);
      const group = groups.get(key) ?? { failure: each, places: new Set() };
      if (each.location.length > 0) group.places.add(each.location.join(' > '));
      groups.set(key, group);
    } else unexpected.add(reportUnexpected(each));
  }
  return [
    ...(error instanceof FailuresWithNotices ? error.notices : []).map((notice) => `notice: ${notice}\n`),
    ...[...groups.values()].map(({ failure, places }) => reportFailure(failure, [...places])),
    ...unexpected,
  ].join('');
}

function flatten(error: unknown): unknown[] {
  return error instanceof AggregateError && error.errors.length > 0 ? error.errors.flatMap(flatten) : [error];
}

function reportFailure({ code, message, next }: PurserError, places: string[]): string {
  return `error[${code}]: ${message}\n${places.map((place) => `  at: ${place}\n`).join('')}  next: ${next}\n`;
}

/** A library's message may quote the data it failed on, so only the kind and the stack frames are shown. */
function reportUnexpected(error: unknown): string {
  if (!(error instanceof Error)) return 'error[internal]: Purser failed without a reason\n';
  if ('syscall' in error) {
    const path = 'path' in error ? ` on ${error.path}` : '';
    return (
      `error[system]: ${error.syscall} failed${path} (${systemCode(error)})\n` +
      '  next: Check the permissions and the free space there, then run the command again.\n'
    );
  }
  const frames = (error.stack ?? '').slice(String(error).length);
  return `error[internal]: unexpected ${error.name}${frames}\n  next: This is a bug in Purser. Please report it.\n`;
}
