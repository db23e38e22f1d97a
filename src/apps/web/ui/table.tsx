import type { ComponentChildren, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { changeView, useView } from '../state/route.ts';
import { Icon } from './icon.tsx';

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** `wide` and `widest` are left out on smaller screens; `wrap` is for sentences; `end` aligns to the right. */
  class?: string;
  /** Stands in for the title. */
  head?: ComponentChildren;
  sorted?: 'ascending' | 'descending';
}

interface TableProps<Row> {
  rows: Row[];
  columns: Column<Row>[];
  keyOf?(row: Row): string | number;
  empty?: VNode;
}

export function Table<Row>({ rows, columns, keyOf, empty }: TableProps<Row>): VNode {
  if (rows.length === 0 && empty) return empty;
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.title} scope="col" class={column.class} aria-sort={column.sorted}>
                {column.head ?? column.title}
                {column.sorted && <Icon name={column.sorted === 'ascending' ? 'up' : 'down'} />}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf?.(row) ?? index}>
              {columns.map((column) => (
                <td key={column.title} class={column.class}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

const PAGE_SIZE = 50;

interface PagedProps<Row> extends TableProps<Row> {
  /** Counts from 1. If absent, the table remembers it. */
  page?: number;
  turn?(page: number): void;
}

/** For a list that is all here, and may be long. */
export function PagedTable<Row>({ rows, page, turn, ...table }: PagedProps<Row>): VNode {
  const [own, setOwn] = useState(1);
  const last = Math.max(1, Math.ceil(rows.length / PAGE_SIZE));
  const shown = Math.max(1, Math.min(page ?? own, last));
  const [start, end] = [(shown - 1) * PAGE_SIZE, Math.min(rows.length, shown * PAGE_SIZE)];
  const turnTo = turn ?? setOwn;
  return (
    <>
      <Table {...table} rows={rows.slice(start, end)} />
      {last > 1 && (
        <footer class="pager">
          <span>
            {(start + 1).toLocaleString('en')}–{end.toLocaleString('en')} of {rows.length.toLocaleString('en')}
          </span>
          <button type="button" disabled={shown === 1} onClick={() => turnTo(shown - 1)}>
            Previous
          </button>
          <button type="button" disabled={shown === last} onClick={() => turnTo(shown + 1)}>
            Next
          </button>
        </footer>
      )}
    </>
  );
}

/** For a list that the server pages. The cursor is `after` in the URL. */
export function ServerPages({ next }: { next?: string }): VNode | null {
  const { after } = useView();
  if (!next && !after) return null;
  return (
    <footer class="pager">
      <button type="button" disabled={!after} onClick={() => changeView({ after: undefined })}>
        First page
      </button>
      <button type="button" disabled={!next} onClick={() => changeView({ after: next })}>
        Next
      </button>
    </footer>
  );
}
