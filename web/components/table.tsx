import type { ComponentChildren } from 'preact';

/** A `number` is aligned right. A `name`, or any other text from a user, may break anywhere and is never cut. */
export type Column = string | { readonly label: string; readonly kind: 'number' | 'name' };

interface TableProps {
  /** For screen readers. */
  readonly label: string;
  readonly columns: readonly Column[];
  /** The first cell of a row is its header. */
  readonly rows: readonly (readonly ComponentChildren[])[];
  /** One for each row, if rows come and go while something in them has the focus. */
  readonly rowKeys?: readonly string[];
}

export const numberColumn = (label: string): Column => ({ label, kind: 'number' });
export const nameColumn = (label: string): Column => ({ label, kind: 'name' });

/** As the `min-width` of `.name` in style.css. */
const NAME_WIDTH = 16;

const isShortText = (cell: ComponentChildren) => typeof cell === 'string' && cell.length < NAME_WIDTH;

/** Short names need no room to wrap in, which on a phone would push the numbers out of view. */
function resolveColumn(column: Column, cells: readonly ComponentChildren[]) {
  if (typeof column === 'string') return { label: column, kind: undefined };
  return column.kind === 'name' && [column.label, ...cells].every(isShortText)
    ? { ...column, kind: 'name short' }
    : column;
}

/** A table that scrolls inside its own box when it is too wide or too long. */
export function Table({ label, columns, rows, rowKeys }: TableProps) {
  const heads = columns.map((column, index) =>
    resolveColumn(
      column,
      rows.map((row) => row[index]),
    ),
  );
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard can scroll a box only if the box takes the focus.
    <section class="table" aria-label={label} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {heads.map((head) => (
              <th scope="col" class={head.kind}>
                {head.label}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map(([first, ...cells], index) => (
            <tr key={rowKeys?.[index] ?? index}>
              <th scope="row" class={heads[0].kind}>
                {first}
              </th>
              {cells.map((cell, column) => (
                <td class={heads[column + 1].kind}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
