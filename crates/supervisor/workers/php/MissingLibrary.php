<?php

declare(strict_types=1);

namespace FissionConsole;

/** Stands for the request and the response where PSR-7 is not installed, so that only code that uses them fails. */
final class MissingLibrary
{
    /**
     * @param list<mixed> $arguments
     * @SuppressWarnings(PHPMD.UnusedFormalParameter)
     */
    public function __call(string $method, array $arguments): never
    {
        throw new \RuntimeException(Libraries::ADVICE);
    }
}
