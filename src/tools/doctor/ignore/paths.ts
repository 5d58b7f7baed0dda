// The mistakes in a pointer or a jq path that show without the object.
import { ANY, type IgnoredField, type Pattern } from '../../repository/ignore-differences.ts';

export interface Mistake {
  /** Completes "the path ...". */
  problem: string;
  pattern: Pattern;
}

const UNQUOTED_JQ = /^(\.[A-Za-z_][\w/-]*(\[\d*\])?)+$/;

/** `kind` is the rule's, corrected. Returns the first problem, with a path that has none. */
export function mistakeIn({ text, isPointer, pattern }: IgnoredField, kind: string): Mistake | undefined {
  const problems: string[] = [];
  let steps = pattern;
  if (!steps && isPointer && text !== '') {
    problems.push('does not start with a slash');
    steps = /^[$.]|^[^/]*$|^\w+\./.test(text)
      ? text
          .replace(/^\$?\.?/, '')
          .replace(/\[(\d+|\*)\]/g, '.$1')
          .split('.')
      : text.split('/').map((step) => step.replaceAll('~1', '/'));
  }
  if (!steps && !isPointer && UNQUOTED_JQ.test(text)) {
    problems.push('has a key without quotes, in which jq takes - and / for arithmetic');
    steps = text
      .replace(/\[(\d*)\]/g, '.$1')
      .slice(1)
      .split('.')
      .map((step) => step || ANY);
  }
  if (!steps) return undefined;

  const amend = (problem: string, amended: Pattern): void => {
    if (amended.length !== steps?.length || amended.some((step, at) => step !== steps?.[at])) problems.push(problem);
    steps = amended;
  };
  const isData = /^(Secret|ConfigMap)$/.test(kind) && /^(data|stringData|binaryData)$/.test(String(steps[0]));

  if (isPointer) {
    if (steps.length > 1 && steps.at(-1) === '') amend('ends in a slash', steps.slice(0, -1));
    amend(
      'has an index in brackets, which a pointer writes as a step of its own',
      steps.flatMap((step) => /^(\w+)\[(\d+|\*)\]$/.exec(String(step))?.slice(1) ?? [step]),
    );
    amend(
      'has a wildcard, which a pointer cannot have',
      steps.map((step) => (step === '*' ? ANY : step)),
    );
  }
  const mapAt = isData ? 0 : steps.findIndex((step, at) => holdsOnlyText(steps?.[at - 1], step));
  const key = mapAt < 0 ? [] : steps.slice(mapAt + 1);
  if (key.length > 0 && key.every((step) => step !== ANY)) {
    const withKey = (name: string): Pattern => [...(steps ?? []).slice(0, mapAt + 1), name];
    const isCutAtSlash = isPointer && !isData && pattern !== undefined;
    let name = key.join(isCutAtSlash ? '/' : '.');
    const cut = isCutAtSlash ? 'has a slash in a key, which must be written ~1' : 'goes on below a value that is text';
    amend(cut, withKey(name));

    // No key of these maps may hold a tilde or a backslash.
    if (!isData && !name.includes('/')) name = name.replace(/(?<=^checksum|[.~](io|com|sh))~/, '/');
    name = name.replaceAll('~', '.');
    amend('has ~0, which stands for a tilde; a dot needs no escape, and a slash is ~1', withKey(name));
    amend('has a backslash or quotes, which are taken as part of the key', withKey(name.replace(/[\\"']/g, '')));
  }
  if (kind === 'Secret' && steps[0] === 'stringData') {
    amend("is under stringData, which Argo CD compares as the Secret's data", ['data', ...steps.slice(1)]);
  }
  return problems[0] === undefined ? undefined : { problem: problems[0], pattern: steps };
}

function holdsOnlyText(parent: Pattern[number] | undefined, key: Pattern[number]): boolean {
  return key === 'matchLabels' || (parent === 'metadata' && (key === 'annotations' || key === 'labels'));
}

/** As a pointer if `asPointer` and there is no wildcard; otherwise for jq. */
export function formatPattern(pattern: Pattern, asPointer: boolean): string {
  if (asPointer && pattern.every((step) => step !== ANY))
    return pattern.map((step) => `/${step.replaceAll('~', '~0').replaceAll('/', '~1')}`).join('');
  const steps = pattern.map((step) => {
    if (step === ANY) return '[]';
    return /^\d+$/.test(step) ? `[${step}]` : /^[A-Za-z_]\w*$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
  });
  return steps.join('').replace(/^\[/, '.[');
}
