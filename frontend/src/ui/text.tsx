// Text from an issue, a repository or a model. It is never read as HTML, and no link or image in it is followed.
import { Fragment } from "react";

// Controls, zero-width marks and direction overrides could hide or reorder what a reviewer is approving.
// eslint-disable-next-line no-control-regex
const HIDDEN = /([\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060\u2066-\u2069\ufeff])/;
// A fence that is never closed runs to the end, so that no text is searched twice.
const FENCE = /^```[^\n`]*\n([\s\S]*?)(?:\n```[ \t]*$|(?![\s\S]))/m;
const SPAN = /`([^`\n]+)`/;

/** The text as it is, with each invisible character spelled out. */
export function Plain({ children }: { children: string }) {
  return children.split(HIDDEN).map((part, index) =>
    index % 2 ? (
      <span key={index} className="hidden-character">
        U+{part.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0")}
      </span>
    ) : (
      part
    ),
  );
}

/** A sentence or two, in which `backticks` mark code. */
export function Words({ children }: { children: string }) {
  return children.split(SPAN).map((part, index) => {
    const Tag = index % 2 ? "code" : Fragment;
    return (
      <Tag key={index}>
        <Plain>{part}</Plain>
      </Tag>
    );
  });
}

/** Paragraphs with fenced blocks of code. Line breaks and indentation stay, since issues hold tracebacks. */
export function Prose({ children }: { children: string }) {
  return (
    <div className="prose">
      {children.split(FENCE).map((part, index) =>
        index % 2 ? (
          <pre key={index}>
            <Plain>{part}</Plain>
          </pre>
        ) : (
          part.trim() && (
            <p key={index}>
              <Words>{part.replace(/^\n+/, "").trimEnd()}</Words>
            </p>
          )
        ),
      )}
    </div>
  );
}
