/** A rule of plain characters and few wildcards, which is read here exactly as Helm reads it. */
const PLAIN_RULE = /^(?!(?:[^*]*\*){3})[\w.*?/~-]+$/;

/**
 * A test for the paths that Helm does not load, given the text of `.helmignore`. It may miss some, since other rules are
 * passed over, but it never names one that Helm loads: in Helm not even a rule with `!` brings a file back.
 */
export function ignoredBy(text: string): (path: string, isFolder: boolean) => boolean {
  const rules = text
    .split(/\r?\n/)
    .filter((line) => PLAIN_RULE.test(line))
    .map((line) => {
      const glob = line.replace(/\/$/, '');
      const pattern = glob.replace(/^\//, '').replaceAll('.', '\\.').replaceAll('?', '[^/]').replaceAll('*', '[^/]*');
      const start = glob.includes('/') ? '^' : '(?:^|/)';
      return { isForFolders: glob !== line, matcher: new RegExp(`${start}${pattern}$`, 'u') };
    });
  return (path, isFolder) =>
    rules.some(({ isForFolders, matcher }) => (isFolder || !isForFolders) && matcher.test(path));
}
