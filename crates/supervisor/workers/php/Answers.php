<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ResponseInterface;

/** Turns what a handler returned, printed or threw into an answer. */
final class Answers
{
    private const MAX_MESSAGE = 1000;
    private const MAX_TRACE = 16000;

    public function __construct(private string $root)
    {
    }

    /** The body is the first there is of: the response's, the returned value, the printed text. */
    public function fromResult(mixed $result, ResponseInterface $response, string $printed, ?int $limit): Frame
    {
        $result = LambdaResult::toResponse($result) ?? $result;
        if ($result instanceof ResponseInterface) {
            [$response, $result] = [$result, null];
        }
        $body = (string) $response->getBody();
        $type = null;
        if ($body === '' && $result === null) {
            [$body, $printed] = [$printed, ''];
        } elseif ($body === '') {
            $isText = is_string($result) || $result instanceof \Stringable;
            [$body, $type] = $isText ? ["$result", null] : [Frame::json($result), 'application/json'];
        }
        fwrite(STDERR, $printed);

        $status = $response->getStatusCode();
        if ($status < 200 || $status > 599) {
            return $this->failure("the status $status is not 200 to 599");
        }
        if ($limit !== null && strlen($body) > $limit) {
            return $this->failure("the response is over the limit of $limit bytes");
        }
        return new Frame(['status' => $status, 'headers' => self::headers($response, $type, $body)], $body);
    }

    public function fromError(\Throwable $error): Frame
    {
        $place = '';
        $trace = $error::class . ": {$error->getMessage()}";
        foreach ([['file' => $error->getFile(), 'line' => $error->getLine()], ...$error->getTrace()] as $frame) {
            $file = $frame['file'] ?? null;
            if ($file === null || dirname($file) === __DIR__) {
                continue;
            }
            $trace .= "\n    at $file:{$frame['line']}";
            if (!$place && str_starts_with($file, "$this->root/") && !str_starts_with($file, "$this->root/vendor/")) {
                $place = " ($file:{$frame['line']})";
            }
        }
        $cause = substr($error->getMessage(), 0, self::MAX_MESSAGE);
        return $this->failure($error::class . ": $cause$place", $trace);
    }

    public function failure(string $message, string $trace = ''): Frame
    {
        $message = preg_replace('/[\r\n]+/', ' ', $message);
        $error = ['message' => $message, 'trace' => substr($trace, 0, self::MAX_TRACE)];
        return new Frame(['error' => str_replace("$this->root/", '', $error)]);
    }

    /** @return list<array{string, string}> */
    private static function headers(ResponseInterface $response, ?string $type, string $body): array
    {
        $headers = [];
        foreach ($response->getHeaders() as $name => $values) {
            foreach ($values as $value) {
                $headers[] = [strtolower("$name"), "$value"];
            }
        }
        if ($body !== '' && !$response->hasHeader('content-type')) {
            $type ??= preg_match('/\A\s*<[!a-z]/i', $body) ? 'text/html; charset=utf-8' : 'text/plain; charset=utf-8';
            $headers[] = ['content-type', $type];
        }
        return $headers;
    }
}
