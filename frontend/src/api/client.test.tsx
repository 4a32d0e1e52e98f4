import { QueryClientProvider } from "@tanstack/react-query";
import { act, fireEvent, render, renderHook, screen, waitFor } from "@testing-library/react";
import { afterEach, expect, test, vi } from "vitest";
import { Button } from "../ui/controls";
import { queries, useRequest } from "./client";
import { checkConnection, useConnection } from "./connection";

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test("a request under way is not sent again, and can be once it has ended", async () => {
  const request = vi.fn(() => Promise.resolve("done"));
  const { result } = renderHook(() => useRequest(request), {
    wrapper: ({ children }) => <QueryClientProvider client={queries}>{children}</QueryClientProvider>,
  });

  act(() => [result.current.send(), result.current.send()]);
  await waitFor(() => expect(result.current.data).toBe("done"));
  expect(request).toHaveBeenCalledTimes(1);

  result.current.send();
  await waitFor(() => expect(request).toHaveBeenCalledTimes(2));
});

test("the second click of a double click does not press the button that has come to lie under it", () => {
  const onClick = vi.fn();
  render(<Button busy={false} onClick={onClick} />);

  for (const detail of [1, 2]) fireEvent.click(screen.getByRole("button"), { detail });

  expect(onClick).toHaveBeenCalledTimes(1);
});

test("a server that takes a request and never answers is noticed, and so is its return", async () => {
  vi.useFakeTimers();
  vi.spyOn(AbortSignal, "timeout").mockReturnValueOnce(AbortSignal.abort());
  vi.spyOn(globalThis, "fetch").mockRejectedValueOnce(new Error("timed out")).mockResolvedValue(new Response("{}"));
  const { result } = renderHook(useConnection);

  await act(checkConnection);
  expect(result.current).toBe("silent");

  await act(() => vi.advanceTimersByTimeAsync(1000));
  expect(result.current).toBe("online");
});
