<?php

// Checks a contact form, posted as a form or as JSON, and logs the messages that pass.

declare(strict_types=1);

use Psr\Http\Message\ResponseInterface;

/** @param array<string, mixed> $context */
function handler(array $context): ResponseInterface
{
    $form = $context['request']->getParsedBody() ?? [];
    $errors = [];
    if (!filter_var($form['email'] ?? '', FILTER_VALIDATE_EMAIL)) {
        $errors['email'] = 'must be an email address';
    }
    if (!is_string($form['message'] ?? null) || trim($form['message']) === '') {
        $errors['message'] = 'must not be empty';
    }
    if (!$errors) {
        $context['logger']->info('new message', ['from' => $form['email'], 'text' => $form['message']]);
    }

    $response = $context['response']->withStatus($errors ? 422 : 200);
    $response->getBody()->write(json_encode($errors ? ['errors' => $errors] : ['received' => true]));
    return $response->withHeader('Content-Type', 'application/json');
}
