// Renders references as the fields of one object, so that a test can speak of values alone.

/** The options for `Workspace.purser` that give it an object with `spec` on the standard input. */
export function withSpec(spec, env = {}) {
  return {
    input: JSON.stringify({ apiVersion: 'example.com/v1', kind: 'Sample', metadata: { name: 'a' }, spec }),
    env,
  };
}

/** What `spec` becomes. The output is read as JSON, in which no type is open to doubt. */
export async function resolved(workspace, spec, env) {
  const { status, stdout, stderr } = await workspace.purser(['render', '-', '-o', 'json'], withSpec(spec, env));
  if (status !== 0) throw new Error(stderr);
  return JSON.parse(stdout).items[0].spec;
}

/** The message with which `spec` fails. */
export function refused(workspace, spec, env) {
  return workspace.failure(['render', '-'], withSpec(spec, env));
}

/** The errors in a message, one for each place. */
export function failuresIn(message) {
  const reports = message.split(/^(?=error\[)/m).filter((text) => text.startsWith('error['));
  return reports.flatMap((text) => {
    const places = text.match(/^ {2}at: .*\n/gm) ?? [''];
    return places.map((place) => text.replace(/(^ {2}at: .*\n)+/m, () => place));
  });
}

/** The code of each error in a message, once for each place. */
export function codesIn(message) {
  return failuresIn(message).map((text) => /[\w-]+(?=\])/.exec(text)[0]);
}
