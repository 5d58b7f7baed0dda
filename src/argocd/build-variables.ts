/** What Argo CD expands in a native source's parameters and value files. */
export const BUILD_VARIABLE =
  /^ARGOCD_APP_(NAME|NAMESPACE|PROJECT_NAME|REVISION(_SHORT(_8)?)?|SOURCE_(REPO_URL|PATH|TARGET_REVISION))$/;
/** What Go's `os.Expand` takes for a variable. */
const VARIABLE = /\$(?:\{[^}]*\}|[*#$@!?\d-]|\w+)/g;
const UNBRACED = /\$(?:[{*#$@!?\d-]|\w+)/g;

/** Replaces each variable in `text` by what `lookUp` gives, as Argo CD does: `$$` is a dollar sign. */
export function replaceVariables(text: string, lookUp: (name: string) => string): string {
  // Beyond the last `}`, each `${` would search the rest of the text in vain.
  const end = text.lastIndexOf('}') + 1;
  const replace = (match: string): string => {
    const name = match.startsWith('${') ? match.slice(2, -1) : match.slice(1);
    return name === '$' ? '$' : lookUp(name);
  };
  return text.slice(0, end).replace(VARIABLE, replace) + text.slice(end).replace(UNBRACED, replace);
}

export function expandBuildVariables(text: string, env: Readonly<Record<string, string | undefined>>): string {
  return replaceVariables(text, (name) => (BUILD_VARIABLE.test(name) && env[name]) || '');
}

/** For a path such as `$values/prod.yaml`, the `ref` of the source that it lies in. */
export function refOf(path: string): string | undefined {
  const [, name] = /^\$([\w-]+)\//.exec(path) ?? [];
  return name === undefined || BUILD_VARIABLE.test(name.replace(/-.*/, '')) ? undefined : name;
}
