<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ResponseInterface;

/** Turns what a handler returned, printed or threw into the adapter's answer. */
final class Answers
{
    public function __construct(private string $root)
    {
    }

    /** The body is the first there is of: the response's, the returned value, the printed text. */
    public function fromResult(mixed $result, ResponseInterface $response, string $printed, ?int $limit): Frame
    {
        $described = LambdaResult::read($result);
        $result = $described ? new Response(...$described) : $result;
        if ($result instanceof ResponseInterface) {
            [$response, $result] = [$result, null];
        }
        $body = (string) $response->getBody();
        $type = null;
        if ($body === '' && $result === null) {
            [$body, $printed] = [$printed, ''];
        } elseif ($body === '') {
            $isText = is_string($result) || $result instanceof \Stringable;
            [$body, $type] = $isText ? ["$result", null] : [Json::encode($result), 'application/json'];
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
        return self::fromFailure(Failure::of($error, $this->root));
    }

    public function failure(string $message): Frame
    {
        return self::fromFailure(new Failure($message));
    }

    public static function fromFailure(Failure $failure): Frame
    {
        return new Frame(['error' => ['message' => $failure->message, 'trace' => $failure->trace]]);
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
