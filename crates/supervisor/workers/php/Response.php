<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ResponseInterface;

/** A PSR-7 response, made as ReactPHP's is. */
final class Response implements ResponseInterface
{
    use Message;

    private string $reason = '';

    /** @param array<string, string|list<string>> $headers */
    public function __construct(private int $status = 200, array $headers = [], string $body = '')
    {
        $this->body = new Stream($body);
        foreach ($headers as $name => $values) {
            $this->addHeader($name, $values);
        }
    }

    public function getStatusCode(): int
    {
        return $this->status;
    }

    public function withStatus(mixed $code, mixed $reasonPhrase = ''): static
    {
        return $this->with('status', (int) $code)->with('reason', $reasonPhrase);
    }

    public function getReasonPhrase(): string
    {
        return $this->reason;
    }
}
