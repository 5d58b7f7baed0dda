/** A file of a chart, or of any chart below it. */
export interface ChartFile {
  /** From the top chart's folder. A packed dependency counts as a folder: `charts/redis-1.0.tgz/redis/values.yaml`. */
  path: string;
  /** The path within the chart that the file belongs to: `values.yaml`. */
  name: string;
  /** The names of the charts on the way, the top one first. */
  charts: readonly string[];
  content: Buffer;
}

export function isTemplate({ name }: ChartFile): boolean {
  return name.startsWith('templates/');
}

/** The file's name in Helm's messages and in `# Source:` lines, unless its chart has an alias. */
export function helmName({ charts, name }: ChartFile): string {
  return `${charts.join('/charts/')}/${name}`;
}
